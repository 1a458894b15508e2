"""A site's patients, divided once into training, validation and test."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial

from pydantic import Field

from locum.audit.stored import Stored
from locum.clients.folder import SiteSettings
from locum.imaging.case import SUBSETS, Case, Subset
from locum.scenario.source import Source
from locum.support.errors import Problems, UserError
from locum.support.seeds import seed_for

HELD_OUT: tuple[Subset, ...] = ("test", "validation")
MOST_FOR_THE_FLOOR = 0.3


class Split(Stored):
    cases: dict[Subset, tuple[str, ...]]
    patients: dict[str, Subset]
    """Everyone who was ever in it, so that a patient who comes back gets the same subset."""
    scans: dict[str, Subset] = Field(default_factory=dict)
    """The subset of every image that was ever in it, by digest, since a file may be renamed."""

    def subsets(self) -> dict[str, Subset]:
        return {name: subset for subset, names in self.cases.items() for name in names}


def draw_split(
    cases: Sequence[Case],
    settings: SiteSettings,
    labels: Mapping[str, Collection[int]],
    like: Split | None = None,
) -> Split:
    """Draws a new split. What the user assigned stays; empty subsets are drawn from the rest.

    `labels` has those that each patient's masks hold. `like` is another site's split of the same
    patients, and goes before them.
    """
    source = settings.source
    patients = _shuffled(cases, settings)
    given = _fold(patients, settings.fold) if settings.fold else _given_subsets(cases)
    if like:
        patients.sort(key=lambda patient: (*HELD_OUT, "training").index(like.patients[patient]))
        labels = {}
    free = [patient for patient in patients if patient not in given]
    free += [patient for patient in patients if given.get(patient) == "training"]
    drawn: dict[str, Subset] = {}
    for subset in HELD_OUT:
        if subset not in given.values():
            count = max(1, _wanted(subset, len(patients), source))
            _stratify(free, count, labels, partial(_wanted, subset, source=source))
            drawn |= dict.fromkeys(free[:count], subset)
            free = free[count:]
    return _split(cases, given | drawn | dict.fromkeys(free, _remaining_subset(source)))


def _fold(patients: Sequence[str], fold: str) -> dict[str, Subset]:
    part, parts = map(int, fold.split("/"))
    return dict.fromkeys(patients[part - 1 :: parts], "test")


def _stratify(
    patients: list[str],
    count: int,
    labels: Mapping[str, Collection[int]],
    wanted: Callable[[int], int],
) -> None:
    """Swaps patients into the first `count` until those have their share of each label.

    The rarest label goes first, and the last patient with a label is left for training.
    """
    totals = Counter(label for patient in patients for label in labels.get(patient, ()))
    needs = {label: min(max(1, wanted(total)), total - 1) for label, total in totals.items()}

    def held() -> Counter[int]:
        return Counter(label for patient in patients[:count] for label in labels.get(patient, ()))

    for label in sorted(totals, key=lambda label: (totals[label], label)):
        for index in range(count, len(patients)):
            have = held()
            if have[label] >= min(needs[label], count):
                break
            spare = (
                place
                for place in reversed(range(count))
                if label not in (own := labels.get(patients[place], ()))
                and all(
                    have[other] > needs[other]
                    for other in {*own} - {*labels.get(patients[index], ())}
                )
            )
            if (
                label in labels.get(patients[index], ())
                and (place := next(spare, None)) is not None
            ):
                patients[place], patients[index] = patients[index], patients[place]


def extend_split(
    kept: Split | None,
    cases: Sequence[Case],
    settings: SiteSettings,
    others: Mapping[str, Subset],
    scans: Mapping[str, str],
) -> Split:
    """Adds new patients to a split, so that they fill the shares. No old case or patient moves.

    `others` has the subsets of the site's other patients, and `scans` each case's image digest.
    """
    source = settings.source
    known: dict[str, Subset] = {}
    if kept:
        known = kept.subsets()
        known |= {name: kept.scans[scan] for name, scan in scans.items() if scan in kept.scans}
    assigned = {**others, **(kept.patients if kept else {})}
    for case in cases:
        # A given split counts only where it is news: validation may have been drawn from it.
        is_new = str(case.patient) not in assigned
        subset = known.get(case.name) or (case.subset if is_new or case.subset == "test" else None)
        if subset and (earlier := assigned.setdefault(str(case.patient), subset)) != subset:
            raise UserError(
                f"{case.path}: would be in {subset}, and its patient is already in {earlier}. "
                "Undo the change to 'patient' or to the split, or start a new run with --out."
            )
    patients = _shuffled(cases, settings)
    counts = Counter(assigned[patient] for patient in patients if patient in assigned)
    wanted = {subset: _wanted(subset, len(patients), source) for subset in HELD_OUT}
    for patient in patients:
        if patient in assigned:
            continue
        short = (subset for subset in wanted if counts[subset] < wanted[subset])
        assigned[patient] = next(short, _remaining_subset(source))
        counts[assigned[patient]] += 1
    return _split(cases, assigned)


def refuse_empty_subsets(split: Split, settings: SiteSettings) -> None:
    needed: list[Subset] = list(
        dict.fromkeys([_remaining_subset(settings.source), "validation", "test"])
    )
    if empty := [subset for subset in needed if not split.cases[subset]]:
        raise UserError(
            f"{settings.source.data}: has too few patients ({len(split.patients)}) to leave one "
            f"for {empty[0]}. Give site '{settings.name}' at least {len(needed)}, or correct "
            "'patient' if it groups too much."
        )


def _split(cases: Sequence[Case], patients: dict[str, Subset]) -> Split:
    names = {
        subset: tuple(case.name for case in cases if patients[str(case.patient)] == subset)
        for subset in SUBSETS
    }
    return Split(cases=names, patients=patients)


def _shuffled(cases: Sequence[Case], settings: SiteSettings) -> list[str]:
    """The order is not seeded by the site, so sites with the same cases split them alike."""
    patients = {str(case.patient) for case in cases}
    return sorted(patients, key=lambda patient: seed_for(settings.split_seed, patient))


def _wanted(subset: Subset, patients: int, source: Source) -> int:
    if subset == "test":
        return round(source.test * patients)
    floor = min(source.fewest_validation, int(MOST_FOR_THE_FLOOR * patients))
    return max(round(source.validation * patients), floor)


def _remaining_subset(source: Source) -> Subset:
    return "training" if source.trains else "test"


def _given_subsets(cases: Sequence[Case]) -> dict[str, Subset]:
    first: dict[str, Case] = {}
    problems = Problems()
    for case in cases:
        if not case.subset:
            continue
        other = first.setdefault(str(case.patient), case)
        if other.subset != case.subset:
            problems.append(
                f"{case.path}: the given split puts it in {case.subset}, and the same patient's "
                f"'{other.name}' in {other.subset}. Keep each patient in one subset."
            )
    problems.raise_if_any()
    return {patient: case.subset for patient, case in first.items() if case.subset}
