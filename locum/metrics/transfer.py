"""Backward and forward transfer (Lifelong nnU-Net), and the omega scores (ACLSeg)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import dropwhile

from locum.audit.facts import VersionTrained
from locum.audit.scores import Scores, mean_of_measured
from locum.audit.state import State


@dataclass(frozen=True)
class Transfer:
    """Transfer at one site after one visit, for a label or (if None) the mean over its labels."""

    version: int
    site: str
    label: str | None
    dice: float | None
    bwt: float | None
    relative_bwt: float | None
    fwt: float | None
    relative_fwt: float | None
    forgetting: float | None


@dataclass(frozen=True)
class Omega:
    """ACLSeg's omega scores: Dice as a share of the ideal's, a model trained on all sites."""

    base: float | None
    new: float | None
    all: float | None
    dice: float | None
    """The final model's Dice, over all that it has learnt."""
    ideal_dice: float | None
    labels: dict[str, dict[str, float | None]]
    """Each label's Dice as a share of the ideal's, when it was `new` and in the `final` model."""


def transfers(
    state: State, line: Sequence[VersionTrained], site: str, label: str | None = None
) -> dict[int, Transfer]:
    """Returns the site's transfer at each version of `line`, from its first visit on.

    That visit has the forward transfer (FWT), and later versions the backward transfer (BWT).
    """
    scores = state.sites[site].scores
    found: dict[int, Transfer] = {}
    first = best = None
    for version in dropwhile(lambda trained: site not in trained.data, line):
        number = version.version
        alone = None
        now = dice_of(scores.get(number), label)
        if not found and (version.parent or state.origin):
            alone = dice_of(baseline_scores(state, "independent", site, site), label)
        bwt, fwt = difference(now, first), difference(now, alone)
        relative_bwt, relative_fwt = _ratio(bwt, first), _ratio(fwt, alone)
        if not found:
            first = now
        found[number] = Transfer(
            number, site, label, now, bwt, relative_bwt, fwt, relative_fwt, difference(best, now)
        )
        best = max((dice for dice in (best, now) if dice is not None), default=None)
    return found


def omega(state: State) -> Omega | None:
    """Computes equations 2 to 4 of the ACLSeg paper. Each site's first visit is a task."""
    firsts = first_visits(state)
    ideals = state.baselines_of("joint")
    # A model that lacks a site is no ideal.
    if not (state.newest and ideals and firsts.keys() <= ideals[-1].data.keys()):
        return None
    stages = [visit.version for visit in firsts.values()]
    tasks = [cells_of(state, site) for site in firsts]

    def mean(version: int | None, cells: Iterable[tuple[str, str]]) -> float | None:
        """Returns a version's mean Dice over the cells, or the ideal's if `version` is None."""

        def scores(site: str) -> Scores | None:
            own = state.sites[site].scores
            return own.get(version) if version else baseline_scores(state, "joint", site)

        return mean_if_complete(
            [dice_of(scores(site), label) for site, label in sorted(set(cells))]
        )

    def share(version: int, cells: list[tuple[str, str]]) -> float | None:
        return _ratio(mean(version, cells), mean(None, cells))

    later = [index for index, stage in enumerate(stages) if stage != stages[0]]
    seen = [[cell for task in tasks[: end + 1] for cell in task] for end in range(len(tasks))]
    labels: dict[str, dict[str, float | None]] = {}
    for stage, task in zip(stages, tasks, strict=True):
        for label in dict.fromkeys(label for _, label in task if label not in labels):
            cells = [cell for cell in task if cell[1] == label]
            labels[label] = {
                "new": share(stage, cells),
                "final": share(state.newest.version, cells),
            }
    return Omega(
        base=mean_if_complete([share(stages[index], tasks[0]) for index in later]),
        new=mean_if_complete([share(stages[index], tasks[index]) for index in later]),
        all=mean_if_complete([share(stages[index], seen[index]) for index in later]),
        dice=mean(state.newest.version, seen[-1]),
        ideal_dice=mean(None, seen[-1]),
        labels=labels,
    )


def first_visits(state: State) -> dict[str, VersionTrained]:
    """Returns, by site, the travelling model's earliest ancestor that learnt from that site."""
    firsts: dict[str, VersionTrained] = {}
    for version in state.lineage:
        firsts |= {site: version for site in version.data if site not in firsts}
    return firsts


def baseline_scores(
    state: State, name: str, site: str, trained_at: str | None = None
) -> Scores | None:
    """Returns the scores at `site` of the newest baseline of that name (and `trained_at`)."""
    models = [
        baseline.model
        for baseline in state.baselines_of(name)
        if trained_at in (None, baseline.site)
    ]
    return state.sites[site].references.get(models[-1]) if models else None


def dice_of(scores: Scores | None, label: str | None = None) -> float | None:
    if scores is None:
        return None
    return scores.test.get(label) if label else scores.dice


def mean_if_complete(values: list[float | None]) -> float | None:
    """Returns the mean, or None if any value is missing."""
    return None if None in values else mean_of_measured(values)


def difference(first: float | None, second: float | None) -> float | None:
    return None if first is None or second is None else first - second


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def cells_of(state: State, site: str) -> list[tuple[str, str]]:
    """Returns the cells, or (site, label) pairs, in which a site's labels are scored.

    A label is scored at the sites that only evaluate, if any has it, and else at the site itself.
    """
    cells = []
    for label in state.sites[site].holdings.labels:
        judges = [
            name
            for name, other in state.sites.items()
            if not other.trains and label in other.holdings.labels
        ]
        cells += [(name, label) for name in judges or [site]]
    return cells
