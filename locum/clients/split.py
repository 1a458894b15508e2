"""A site's patients, divided once into training, validation and test."""

from collections.abc import Sequence

from locum.clients.folder import SiteSettings, Stored
from locum.errors import Problems, UserError
from locum.imaging.case import Case, Subset
from locum.seeds import seed_for


class Split(Stored):
    cases: dict[Subset, tuple[str, ...]]

    def subsets(self) -> dict[str, Subset]:
        return {name: subset for subset, names in self.cases.items() for name in names}


def draw_split(cases: Sequence[Case], settings: SiteSettings) -> Split:
    """What the user assigned stays. A subset that is still empty is drawn from the others."""
    source = settings.source
    given = _given(cases)
    # Not seeded by the site, so that sites which hold the same patients split them alike.
    patients = sorted(
        {str(case.patient) for case in cases}, key=lambda it: seed_for(settings.split_seed, it)
    )
    free = [patient for patient in patients if patient not in given]
    free += [patient for patient in patients if given.get(patient) == "training"]
    shares: dict[Subset, float] = {"test": source.test, "validation": source.validation}
    drawn: dict[str, Subset] = {}
    for subset, share in shares.items():
        if subset not in given.values():
            count = max(1, round(share * len(patients)))
            drawn |= dict.fromkeys(free[:count], subset)
            free = free[count:]
    rest: Subset = "training" if source.trains else "test"
    assigned = given | drawn | dict.fromkeys(free, rest)

    needed: list[Subset] = list(dict.fromkeys([rest, "validation", "test"]))
    if empty := [subset for subset in needed if subset not in assigned.values()]:
        raise UserError(
            f"{source.data}: has too few patients ({len(patients)}) to leave one for {empty[0]}. "
            f"Give site '{settings.name}' at least {len(needed)}, or correct 'patient' if it "
            "groups too much."
        )
    return Split(
        cases={
            subset: tuple(case.name for case in cases if assigned[str(case.patient)] == subset)
            for subset in needed
        }
    )


def _given(cases: Sequence[Case]) -> dict[str, Subset]:
    first: dict[str, Case] = {}
    problems = Problems()
    for case in cases:
        if (
            case.subset
            and (other := first.setdefault(str(case.patient), case)).subset != case.subset
        ):
            problems.append(
                f"{case.path}: the given split puts it in {case.subset}, and the same patient's "
                f"'{other.name}' in {other.subset}. Keep each patient in one subset."
            )
    problems.raise_if_any()
    return {patient: case.subset for patient, case in first.items() if case.subset}
