"""The gate itself, on sites drawn with replacement from the cases of real runs.

The truth about a version is its mean Dice on all of the real site's held-out patients.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, permutations
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from benchmarks.harness import Figures, Row, stage
from benchmarks.served import samples, segmenter, shipped, state_of
from locum.audit.criteria import failed_labels
from locum.clients.evidence import CaseScore, label_evidence, paired
from locum.clients.scoring import score_case
from locum.clients.split import MOST_FOR_THE_FLOOR
from locum.imaging.coding import Coding
from locum.imaging.geometry import Reorientation
from locum.metrics.gate import GATE_PATIENTS
from locum.metrics.masks import label_pairs
from locum.scenario.schema import Gate
from locum.scenario.source import Source
from locum.server.gate import weigh
from locum.serving.routing import segment_case

RUNS = (
    *(("heart",), ("retina",), ("hippocampus",)),
    *(("hippocampus", "lwf"), ("hippocampus", "sequential")),
)
PATIENTS = (10, 20, 50, 100)
DRAWS, MOST_TRAINING = 100, 16
GATE, SHARES = Gate(), Source()

Scores = list[CaseScore]


class Version(NamedTuple):
    held_out: Scores
    training: Scores
    visit: int | None
    """The latest version up to this one that learnt from the site."""

    @property
    def truth(self) -> float:
        return fmean(_means(self.held_out).values())


Rule = Callable[[Sequence[Version], int, np.random.Generator], int | None]
"""Offers versions in turn to a site of so many patients, and returns the last that it serves."""


def gate() -> Iterator[Row]:
    sites = [versions for run in RUNS for versions in _sites(case_scores(*run))]
    # Versions that are far apart would test nothing.
    close = [
        (old, new)
        for versions in sites
        for old, new in permutations(versions, 2)
        if abs(new.truth - old.truth) < 0.1 and new != old and old.truth > 0.7
    ]
    yield Row("Sites in all runs; pairs of versions", f"{len(sites)}; {len(close)}")
    for name, rule in (("by means", by_means), ("by evidence", by_evidence)):
        random = np.random.default_rng(0)
        regrets = [fmean(_regrets(rule, sites, size, random)) for size in PATIENTS]
        yield Row(f"{name}: Dice below the best on offer", _by_size(regrets, ".4f"))
        worse = [_served(rule, close, -0.05, size, random) for size in PATIENTS]
        yield Row(f"{name}: 0.05 worse, and served", _by_size(worse, ".1%"))
        better = [1 - _served(rule, close, 0.02, size, random) for size in PATIENTS]
        yield Row(f"{name}: 0.02 better, and not served", _by_size(better, ".1%"))


def by_means(versions: Sequence[Version], patients: int, random: np.random.Generator) -> int | None:
    """The gate of format 1, with its share of validation patients."""
    drawn = _draw(versions[0].held_out, max(1, round(SHARES.validation * patients)), random)
    served: dict[int, dict[str, float]] = {}
    for number, version in enumerate(versions):
        means = _means(_pick(version.held_out, drawn))
        if not failed_labels(GATE, means, served):
            served[number] = means
    return max(served, default=None)


def by_evidence(
    versions: Sequence[Version], patients: int, random: np.random.Generator
) -> int | None:
    floor = min(SHARES.fewest_validation, int(MOST_FOR_THE_FLOOR * patients))
    count = max(round(SHARES.validation * patients), floor)
    left = patients - count - round(SHARES.test * patients)
    validation = _draw(versions[0].held_out, count, random)
    training = _draw(versions[0].training, min(max(GATE_PATIENTS - count, 0), left), random)
    cases = [_pick(one.held_out, validation) + _pick(one.training, training) for one in versions]
    served: dict[int, float] = {}
    for number, version in enumerate(versions):
        labels, pairs = label_evidence(cases[number]), {}
        for other in {max(served), max(served, key=served.__getitem__)} if served else ():
            is_fair = version.visit is not None and version.visit == versions[other].visit
            subsets = ["validation", "training"] if is_fair else ["validation"]
            pairs[other] = paired(cases[number], cases[other], list(labels), subsets)
        if weigh(GATE, labels, pairs).outcome == "pass":
            served[number] = sum(found.dice.mean for found in labels.values())
    return max(served, default=None)


def _regrets(
    rule: Rule, sites: Sequence[Sequence[Version]], patients: int, random: np.random.Generator
) -> Iterator[float]:
    """A site that is left with nothing has a Dice of 0."""
    for versions in sites:
        best = max(version.truth for version in versions)
        for _ in range(DRAWS):
            served = rule(versions, patients, random)
            yield best - (0 if served is None else versions[served].truth)


def _served(
    rule: Rule,
    pairs: Sequence[tuple[Version, Version]],
    gain: float,
    patients: int,
    random: np.random.Generator,
) -> float:
    """Each pair keeps its real differences from case to case, and their mean is moved to `gain`."""
    outcomes = []
    for old, new in pairs:
        shift = old.truth + gain - new.truth
        moved = Version(_shifted(new.held_out, shift), _shifted(new.training, shift), new.visit)
        outcomes += [rule([old, moved], patients, random) == 1 for _ in range(DRAWS // 4)]
    return fmean(outcomes)


def _shifted(cases: Scores, shift: float) -> Scores:
    moved = [case.model_dump() for case in cases]
    for score in (score for case in moved for score in case["labels"].values()):
        score["dice"] += shift
    return [CaseScore(**case) for case in moved]


def _draw(cases: Scores, count: int, random: np.random.Generator) -> list[str]:
    return list(random.choice(sorted({case.patient for case in cases}), count)) if cases else []


def _pick(cases: Scores, patients: Sequence[str]) -> Scores:
    """A patient who is drawn twice counts as two."""
    return [
        case.model_copy(
            update={"name": f"{case.name} {place}", "patient": f"{case.subset} {place}"}
        )
        for place, patient in enumerate(patients)
        for case in cases
        if case.patient == patient
    ]


def _means(cases: Scores) -> dict[str, float]:
    labels = dict.fromkeys(label for case in cases for label in case.labels)
    return {
        label: fmean(case.labels[label].dice for case in cases if label in case.labels)
        for label in labels
    }


def _by_size(values: Sequence[float], form: str) -> str:
    each = ", ".join(
        f"{size}: {value:{form}}" for size, value in zip(PATIENTS, values, strict=True)
    )
    return f"{fmean(values):{form}} ({each})"


def _sites(stored: Figures) -> Iterator[list[Version]]:
    for found in stored.values():
        yield [
            Version(
                [CaseScore(**case) for case in version["held_out"]],
                [CaseScore(**case) for case in version["training"]],
                version["visit"],
            )
            for version in found
        ]


@stage
def case_scores(*scenario: str) -> Figures:
    """Every version's scores on every site's held-out cases, and on some of its training cases."""
    run = Path(shipped(*scenario)["folder"])
    state, found = state_of(run), {}
    for site in state.sites:
        held_out = list(samples(run, site, "validation", "test"))
        training = list(islice(samples(run, site, "training"), MOST_TRAINING))
        found[site] = [
            {
                "held_out": list(_scored(run, site, number, held_out, "validation")),
                "training": list(_scored(run, site, number, training, "training")),
                "visit": state.last_visit(number, site),
            }
            for number in state.versions
        ]
    return found


def _scored(run: Path, site: str, version: int, cases: Sequence, subset: str) -> Iterator[Figures]:
    served = segmenter(run, site, version)
    served.follow(served.card.model_copy(update={"withheld": (), "weak": {}}))
    plan = served.card.plan
    values = {plan.labels[value - 1]: value for value in state_of(run).task(site).labels}
    for case, sample in cases:
        found = segment_case(case, [served], force=True)
        mask = Reorientation.to_standard(found.grid).apply(found.masks[0])
        pairs = label_pairs(mask, sample.mask, Coding.of(plan), values, sample.unknown)
        scored = score_case(case, pairs, sample.grid.spacing, tolerance=2)
        yield scored.as_kept(case.name, subset).model_dump()
