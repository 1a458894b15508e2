"""Each case's scores, which stay at the site, and the gate's evidence that is made from them."""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, median, stdev

from locum.audit.scores import Estimate, LabelEvidence, Paired
from locum.audit.stored import Stored
from locum.imaging.case import Subset
from locum.scenario.fields import Settings

# In millimetres. It keeps a step from one voxel to two from counting as a doubling.
HD95_OFFSET = 5.0
# A median is one patient's own size, so it leaves the site only in steps of so many millimetres.
SIZE_STEP = 25


class LabelScore(Settings):
    dice: float
    hd95: float
    size: float


class CaseScore(Settings):
    name: str
    patient: str
    subset: Subset
    labels: dict[str, LabelScore]
    """Those that are in either mask."""


class CaseScores(Stored):
    cases: tuple[CaseScore, ...]


Pair = tuple[CaseScore, CaseScore]


def label_evidence(cases: Sequence[CaseScore]) -> dict[str, LabelEvidence]:
    validation = [case for case in cases if case.subset == "validation"]
    found = {}
    for label in dict.fromkeys(label for case in validation for label in case.labels):
        scores = [(case.patient, case.labels[label]) for case in validation if label in case.labels]
        drawn = [score for _, score in scores if score.size] or [score for _, score in scores]
        found[label] = LabelEvidence(
            dice=_estimate((patient, score.dice) for patient, score in scores),
            hd95=round(median(score.hd95 for score in drawn), 2),
            size=SIZE_STEP * math.ceil(median(score.size for score in drawn) / SIZE_STEP),
        )
    return found


def paired(
    new: Sequence[CaseScore],
    old: Sequence[CaseScore],
    labels: Sequence[str],
    subsets: Sequence[Subset],
) -> Paired | None:
    """Compares two models on these labels, or returns None if no case shows any of them."""
    earlier = {case.name: case for case in old}
    pairs = [
        (case, earlier[case.name])
        for case in new
        if case.subset in subsets and case.name in earlier
    ]
    gains = {label: _differences(pairs, label, _gain) for label in labels}
    if not (gains := {label: found for label, found in gains.items() if found}):
        return None
    return Paired(
        dice=_estimate(gain for found in gains.values() for gain in found),
        labels={label: _estimate(found) for label, found in gains.items()},
        hd95={label: _estimate(_differences(pairs, label, _growth)) for label in gains},
    )


def _gain(new: LabelScore | None, old: LabelScore | None) -> float:
    """A label that is in neither mask is rightly absent, which is as good as it can be."""
    return (new.dice if new else 1) - (old.dice if old else 1)


def _growth(new: LabelScore | None, old: LabelScore | None) -> float:
    """Only a label that both models found has distances to compare."""
    if not (new and old and new.dice and old.dice):
        return 0.0
    return math.log((new.hd95 + HD95_OFFSET) / (old.hd95 + HD95_OFFSET))


def _differences(
    pairs: Sequence[Pair],
    label: str,
    between: Callable[[LabelScore | None, LabelScore | None], float],
) -> list[tuple[str, float]]:
    return [
        (new.patient, between(new.labels.get(label), old.labels.get(label)))
        for new, old in pairs
        if label in new.labels or label in old.labels
    ]


def _estimate(values: Iterable[tuple[str, float]]) -> Estimate:
    """Each patient counts once, with the mean of their values."""
    by_patient: dict[str, list[float]] = {}
    for patient, value in values:
        by_patient.setdefault(patient, []).append(value)
    means = list(map(fmean, by_patient.values()))
    deviation = stdev(means) if len(means) > 1 else 0
    return Estimate(patients=len(means), mean=round(fmean(means), 4), deviation=round(deviation, 4))
