"""A study's runs, summed up: mean and spread per method, and paired differences."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Literal

from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.audit.study import TESTS_FILE, PairedTest, PairedTests, StudyIndex, Trial
from locum.scenario.timeline import timeline
from locum.views.results import results_of

Figures = dict[str, float | None]

BY_SITE = "dice/"
FEW_PATIENTS = 5
FEWEST_TRAININGS = 3
SIGNIFICANCE = 0.05
RANKED_BY = ("final_dice", "validation_dice")


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float | None
    """The sample standard deviation over runs, if enough of them were trained independently."""

    @classmethod
    def of(cls, values: Sequence[float], runs: Iterable["Outcome"]) -> "Spread":
        is_enough = len({run.training for run in runs}) >= FEWEST_TRAININGS
        return cls(statistics.fmean(values), statistics.stdev(values) if is_enough else None)


@dataclass(frozen=True)
class Outcome:
    """The figures of one finished run. Its entrant is its method together with its setting."""

    entrant: str
    method: str
    order: tuple[str, ...]
    seed: int
    run: str
    figures: Figures
    is_partial: bool = False
    """Whether the figures that rank the run are means over only the sites that were measured."""
    setting: dict[str, str] = field(default_factory=dict)
    fold: int | None = None

    @property
    def training(self) -> tuple[int, int | None]:
        """What makes it independent of another run. Two orders of one seed share too much."""
        return self.seed, self.fold


@dataclass(frozen=True)
class Row:
    """One entrant's figures over all its runs."""

    entrant: str
    method: str
    runs: int
    chosen: bool
    """Whether this is its method's best setting on validation cases."""
    figures: dict[str, Spread]
    setting: dict[str, str]


@dataclass(frozen=True)
class Pair:
    """The first entrant's final Dice minus the second's, paired by order, seed and fold."""

    first: str
    second: str
    difference: Spread
    verdict: Literal["better", "tie", "worse"] | None
    """It is None, as the rest is, if there are too few seeds or patients for a test."""
    interval: tuple[float, float] | None = None
    """The 95% interval of the difference, over patients and seeds."""
    p: float | None = None
    """It is adjusted for the number of pairs."""


@dataclass(frozen=True)
class Comparison:
    name: str
    rows: list[Row]
    """The entrants, with the best final Dice first."""
    pairs: list[Pair]
    runs: list[Outcome]
    unfinished: int
    simulated_sites: list[str]
    small_sites: list[str]
    """The sites with fewer than `FEW_PATIENTS` test patients."""

    @property
    def has_grid(self) -> bool:
        return not all(row.chosen for row in self.rows)

    @property
    def best(self) -> Row | None:
        """The row with the best final Dice among the chosen settings."""
        return next((row for row in self.rows if row.chosen), None)


def compare_runs(folder: Path) -> Comparison:
    study = StudyIndex.open(folder)
    outcomes, simulated, small = [], set(), set()
    for trial in study.trials:
        state = Ledger.open(trial.folder(folder)).state
        simulated |= {site.name for site in state.scenario.sites if site.simulate}
        tested = {name: site.holdings.patients["test"] for name, site in state.sites.items()}
        small |= {name for name, count in tested.items() if count < FEW_PATIENTS}
        if outcome := outcome_of(trial, state):
            outcomes.append(outcome)
    stored = (
        PairedTests.read(folder / TESTS_FILE, "Delete it")
        if (folder / TESTS_FILE).exists()
        else None
    )
    is_current = stored and set(stored.runs) == {outcome.run for outcome in outcomes}
    rows, pairs = summarise(outcomes, stored.tests if stored and is_current else ())
    unfinished = len(study.trials) - len(outcomes)
    return Comparison(
        study.name, rows, pairs, outcomes, unfinished, sorted(simulated), sorted(small)
    )


def outcome_of(trial: Trial, state: State) -> Outcome | None:
    """Returns the run's figures, or None while the run is unfinished."""
    if not (newest := state.newest) or state.lost or state.events < len(timeline(state.scenario)):
        return None
    if state.due or any(newest.version not in state.sites[name].scores for name in state.online):
        return None
    results = results_of(state)
    figures = asdict(results.summary)
    partial = {key: mean for key, mean in figures.pop("partial").items() if key in RANKED_BY}
    figures |= partial
    if omega := results.omega:
        figures |= {
            f"omega_{key}": score for key, score in asdict(omega).items() if key != "labels"
        }
    # A first visit is plain training for most methods, and says nothing about their cost.
    timed = results.versions[1:] or results.versions
    figures["seconds_per_step"] = statistics.fmean(version.seconds_per_step for version in timed)
    figures |= {BY_SITE + name: site.final_dice for name, site in sorted(results.sites.items())}
    figures["steps"] = sum(version.steps for version in state.versions.values())
    figures["training_seconds"] = sum(version.seconds for version in state.versions.values())
    fields = trial.model_dump(exclude={"inputs"})
    return Outcome(trial.entrant, **fields, figures=figures, is_partial=bool(partial))


def summarise(
    outcomes: Sequence[Outcome], tests: Sequence[PairedTest] = ()
) -> tuple[list[Row], list[Pair]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.entrant, []).append(outcome)
    spreads = {entrant: _spreads(runs) for entrant, runs in groups.items()}

    def ranked_by(key: str) -> list[str]:
        return sorted(groups, key=lambda entrant: -spreads[entrant].get(key, Spread(-1, None)).mean)

    best = {
        groups[entrant][0].method: entrant for entrant in reversed(ranked_by("validation_dice"))
    }
    rows = []
    for entrant in ranked_by("final_dice"):
        runs = groups[entrant]
        first = runs[0]
        is_chosen = entrant in best.values()
        rows.append(
            Row(entrant, first.method, len(runs), is_chosen, spreads[entrant], first.setting)
        )
    chosen = [groups[row.entrant] for row in rows if row.chosen]
    return rows, [
        pair for two in combinations(chosen, 2) if (pair := _paired(two[0], two[1], tests))
    ]


def _spreads(outcomes: Sequence[Outcome]) -> dict[str, Spread]:
    """Returns the spread of each figure that every run has."""
    columns = {key: [run.figures.get(key) for run in outcomes] for key in outcomes[0].figures}
    return {
        key: Spread.of([value for value in values if value is not None], outcomes)
        for key, values in columns.items()
        if None not in values
    }


def paired_runs(
    first: Sequence[Outcome], second: Sequence[Outcome]
) -> list[tuple[Outcome, Outcome]]:
    theirs = {
        (run.order, run.training): run for run in second if run.figures["final_dice"] is not None
    }
    ours = (run for run in first if run.figures["final_dice"] is not None)
    return [(run, theirs[key]) for run in ours if (key := (run.order, run.training)) in theirs]


def _paired(
    first: Sequence[Outcome], second: Sequence[Outcome], tests: Sequence[PairedTest]
) -> Pair | None:
    if not (runs := paired_runs(first, second)):
        return None
    leads = [
        (ours.figures["final_dice"] or 0) - (theirs.figures["final_dice"] or 0)
        for ours, theirs in runs
    ]
    names, spread = (
        (first[0].entrant, second[0].entrant),
        Spread.of(leads, (run for run, _ in runs)),
    )
    if not (test := next((test for test in tests if (test.first, test.second) == names), None)):
        return Pair(*names, spread, None)
    if test.p >= SIGNIFICANCE:
        return Pair(*names, spread, "tie", test.interval, test.p)
    return Pair(
        *names, spread, "better" if sum(test.interval) > 0 else "worse", test.interval, test.p
    )
