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
        return cls(statistics.fmean(values), statistics.stdev(values) if values[1:] else None)


@dataclass(frozen=True)
class Outcome:
    entrant: str
    method: str
    order: tuple[str, ...]
    seed: int
    run: str
    figures: Figures
    is_partial: bool = False
    """The figures that rank it are means over only the sites that were measured."""
    setting: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Row:
    entrant: str
    method: str
    runs: int
    chosen: bool
    """Its method's best setting on validation cases."""
    figures: dict[str, Spread]
    setting: dict[str, str]


@dataclass(frozen=True)
class Pair:
    """The first's final Dice less the second's, in the same order and with the same seed."""

    first: str
    second: str
    difference: Spread
    verdict: Literal["better", "tie", "worse"] | None
    """None from a single pair, which has no spread."""


@dataclass(frozen=True)
class Comparison:
    name: str
    rows: list[Row]
    """The best final Dice first."""
    pairs: list[Pair]
    runs: list[Outcome]
    unfinished: int
    simulated_sites: list[str]
    small_sites: list[str]
    """Those with fewer than `FEW_PATIENTS` test patients."""

    @property
    def has_grid(self) -> bool:
        return not all(row.chosen for row in self.rows)

    @property
    def best(self) -> Row | None:
        """Among the chosen settings."""
        return next((row for row in self.rows if row.chosen), None)


def compare_runs(folder: Path) -> Comparison:
    study = StudyIndex.open(folder)
    outcomes, simulated, small = [], set(), set()
    for trial in study.trials:
        state = Ledger.open(trial.folder(folder)).state
        simulated |= {site.name for site in state.scenario.sites if site.simulate}
        tested = {name: it.holdings.patients["test"] for name, it in state.sites.items()}
        small |= {name for name, count in tested.items() if count < FEW_PATIENTS}
        if outcome := outcome_of(trial, state):
            outcomes.append(outcome)
    rows, pairs = summed_up(outcomes)
    unfinished = len(study.trials) - len(outcomes)
    return Comparison(
        study.name, rows, pairs, outcomes, unfinished, sorted(simulated), sorted(small)
    )


def outcome_of(trial: Trial, state: State) -> Outcome | None:
    """None while the run is unfinished."""
    if not (newest := state.newest) or state.lost or state.events < len(timeline(state.scenario)):
        return None
    if state.due or any(newest.version not in state.sites[name].scores for name in state.online):
        return None
    results = results_of(state)
    figures = asdict(results.summary)
    partial = {key: it for key, it in figures.pop("partial").items() if key in RANKED_BY}
    figures |= partial
    if omega := results.omega:
        figures |= {f"omega_{key}": it for key, it in asdict(omega).items() if key != "labels"}
    # A first visit is plain training for most methods, and says nothing about their cost.
    timed = results.versions[1:] or results.versions
    figures["seconds_per_step"] = statistics.fmean(it.seconds_per_step for it in timed)
    figures |= {BY_SITE + name: it.final_dice for name, it in sorted(results.sites.items())}
    figures["steps"] = sum(it.steps for it in state.versions.values())
    figures["training_seconds"] = sum(it.seconds for it in state.versions.values())
    fields = trial.model_dump(exclude={"inputs"})
    return Outcome(trial.entrant, **fields, figures=figures, is_partial=bool(partial))


def summed_up(outcomes: Sequence[Outcome]) -> tuple[list[Row], list[Pair]]:
    groups: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        groups.setdefault(outcome.entrant, []).append(outcome)
    spreads = {entrant: _spreads(its) for entrant, its in groups.items()}

    def ranked_by(key: str) -> list[str]:
        return sorted(groups, key=lambda it: -spreads[it].get(key, Spread(-1, None)).mean)

    best = {groups[it][0].method: it for it in reversed(ranked_by("validation_dice"))}
    rows = [
        Row(it, first.method, len(groups[it]), it in best.values(), spreads[it], first.setting)
        for it in ranked_by("final_dice")
        for first in groups[it][:1]
    ]
    chosen = [groups[row.entrant] for row in rows if row.chosen]
    return rows, [pair for two in combinations(chosen, 2) if (pair := _paired(*two))]


def _spreads(outcomes: Sequence[Outcome]) -> dict[str, Spread]:
    """Of the figures that every run has."""
    columns = {key: [it.figures.get(key) for it in outcomes] for key in outcomes[0].figures}
    return {
        key: Spread.of([it for it in values if it is not None])
        for key, values in columns.items()
        if None not in values
    }


def _paired(first: Sequence[Outcome], second: Sequence[Outcome]) -> Pair | None:
    ours, theirs = (
        {(it.order, it.seed): dice for it in its if (dice := it.figures["final_dice"]) is not None}
        for its in (first, second)
    )
    if not (differences := [ours[key] - theirs[key] for key in ours if key in theirs]):
        return None
    names, spread = (first[0].entrant, second[0].entrant), Spread.of(differences)
    if spread.deviation is None:
        return Pair(*names, spread, None)
    if abs(spread.mean) <= spread.deviation:
        return Pair(*names, spread, "tie")
    return Pair(*names, spread, "better" if spread.mean > 0 else "worse")
