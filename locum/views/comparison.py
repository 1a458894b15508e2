"""A study's runs, summed up: mean and spread per method, and paired differences."""

import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Literal

from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.audit.study import StudyIndex, Trial
from locum.scenario.timeline import timeline
from locum.views.results import results_of

Figures = dict[str, float | None]

BY_SITE = "dice/"
FEW_PATIENTS = 5
RANKED_BY = ("final_dice", "validation_dice")


@dataclass(frozen=True)
class Spread:
    mean: float
    deviation: float | None
    """The sample standard deviation over orders and seeds."""

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None)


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
    """The first entrant's final Dice minus the second's, paired by order and seed."""

    first: str
    second: str
    difference: Spread
    verdict: Literal["better", "tie", "worse"] | None
    """The verdict is None from a single pair of runs, which has no spread."""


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
    rows, pairs = summarise(outcomes)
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


def summarise(outcomes: Sequence[Outcome]) -> tuple[list[Row], list[Pair]]:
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
    return rows, [pair for two in combinations(chosen, 2) if (pair := _paired(*two))]


def _spreads(outcomes: Sequence[Outcome]) -> dict[str, Spread]:
    """Returns the spread of each figure that every run has."""
    columns = {key: [run.figures.get(key) for run in outcomes] for key in outcomes[0].figures}
    return {
        key: Spread.of([value for value in values if value is not None])
        for key, values in columns.items()
        if None not in values
    }


def _final_dice(outcomes: Sequence[Outcome]) -> dict[tuple[tuple[str, ...], int], float]:
    return {
        (run.order, run.seed): dice
        for run in outcomes
        if (dice := run.figures["final_dice"]) is not None
    }


def _paired(first: Sequence[Outcome], second: Sequence[Outcome]) -> Pair | None:
    ours, theirs = _final_dice(first), _final_dice(second)
    if not (differences := [ours[key] - theirs[key] for key in ours if key in theirs]):
        return None
    names = first[0].entrant, second[0].entrant
    spread = Spread.of(differences)
    if spread.deviation is None:
        return Pair(*names, spread, None)
    if abs(spread.mean) <= spread.deviation:
        return Pair(*names, spread, "tie")
    return Pair(*names, spread, "better" if spread.mean > 0 else "worse")
