"""Measures a site's profile: what verdicts compare a new scan with."""

from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from locum.audit.profile import LabelProfile, Profile, Spread
from locum.clients.cache import CachedSample
from locum.clients.inventory import Inventory
from locum.imaging.case import Subset
from locum.imaging.coding import Coding
from locum.imaging.fingerprint import mostly_ct
from locum.imaging.geometry import Array, shape_of
from locum.imaging.preprocessing import Prepared
from locum.imaging.traits import LOWEST_WITHOUT_INTERCEPT, appearance
from locum.metrics.masks import dice, label_pairs
from locum.scenario.training import Plan
from locum.serving.evidence import Evidence
from locum.serving.reference import LEAST_ERROR

MOST_PATIENTS, MOST_VALIDATION = 20, 12
# Where a site has fewer validation patients, training patients make up the number.
FEWEST_CALIBRATING = 5
# No deviation is taken as less than this, or the smallest change would seem vast.
LEAST_DEVIATION = 0.02
USUAL_EXPONENT, EXPONENTS = 1.5, (0.3, 3.0)

Observer = Callable[[Prepared, Sequence[float]], tuple[Array, Evidence]]


class _Seen(NamedTuple):
    is_validation: bool
    extent: Array
    appearance: Array
    evidence: Evidence
    dice: dict[str, float | None]


def chosen_samples(
    inventory: Inventory, samples: dict[Subset, list[CachedSample]], fewest: int
) -> list[tuple[Subset, CachedSample]]:
    """Picks a sample each from patients all over the site, with validation first and no test."""
    chosen: list[tuple[Subset, CachedSample]] = []
    limits: dict[Subset, int] = {
        "validation": MOST_VALIDATION,
        "training": max(MOST_PATIENTS, fewest),
    }
    for subset, limit in limits.items():
        patients = (item.case.patient for item in inventory.of(subset) for _ in item.findings)
        own: dict[str | None, list[CachedSample]] = {}
        for patient, sample in zip(patients, samples[subset], strict=True):
            own.setdefault(patient, []).append(sample)
        # Patients take turns at giving their first, second or later scan.
        firsts = [scans[turn % len(scans)] for turn, scans in enumerate(own.values())]
        places = np.linspace(0, len(firsts) - 1, min(len(firsts), limit - len(chosen)))
        chosen += [(subset, firsts[round(place)]) for place in places]
    return chosen


def profile_of(
    inventory: Inventory,
    chosen: Sequence[tuple[Subset, CachedSample]],
    plan: Plan,
    observe: Observer,
) -> Profile:
    values = {label: plan.labels.index(label) + 1 for label in inventory.labels}
    seen = [_see(subset, sample, values, Coding.of(plan), observe) for subset, sample in chosen]
    measured = inventory.measurements("training", "validation")
    lowest = np.median([[level[0] for level in sample.levels] for sample in measured], axis=0)
    labels = {label: _label(label, value - 1, seen) for label, value in values.items()}
    return Profile(
        patients=len(chosen),
        is_ct=tuple(mostly_ct(measured)),
        has_air=tuple((lowest <= LOWEST_WITHOUT_INTERCEPT).tolist()),
        has_few_values=fmean(sample.has_few_values for sample in measured) > 0.1,
        spacing=_spreads([np.log(sample.spacing) for sample in measured]),
        extent=_spreads([np.log(case.extent) for case in seen]),
        appearance=_spreads([case.appearance for case in seen]),
        features=_spreads([case.evidence.features for case in seen if len(case.evidence.features)]),
        labels={label: profile for label, profile in labels.items() if profile},
    )


def _see(
    subset: Subset, sample: CachedSample, values: dict[str, int], coding: Coding, observe: Observer
) -> _Seen:
    prepared, spacing = sample.prepared()
    mask, evidence = observe(prepared, spacing)
    pairs = label_pairs(mask, sample.truth(), coding, values, set(sample.unknown()))
    scores = {label: dice(*pair) if pair else None for label, pair in pairs}
    extent = np.multiply(shape_of(prepared.box), spacing)
    return _Seen(subset == "validation", extent, appearance(prepared.image), evidence, scores)


def _label(label: str, index: int, seen: Sequence[_Seen]) -> LabelProfile | None:
    """Returns None if the label was found in too few patients."""
    found = [case for case in seen if case.evidence.volumes[index]]
    scored = [case for case in found if case.dice[label] is not None]
    if len(scored) < FEWEST_CALIBRATING:
        return None
    calibrating = scored[: max(FEWEST_CALIBRATING, sum(case.is_validation for case in scored))]
    return LabelProfile(
        dice=round(fmean(case.dice[label] or 0 for case in calibrating), 4),
        soft_dice=round(fmean(case.evidence.soft_dice[index] for case in calibrating), 4),
        deviation=round(stdev(case.dice[label] or 0 for case in calibrating), 4),
        exponent=_exponent(
            [case.evidence.soft_dice[index] for case in scored],
            [case.dice[label] or 0 for case in scored],
        ),
        volume=_spreads([np.log([case.evidence.volumes[index]]) for case in found])[0],
        is_always_there=len(found) == len(seen),
    )


def _exponent(soft_dice: Sequence[float], true_dice: Sequence[float]) -> float:
    """Fits the log odds of an error to the log doubt, by ridge regression towards the usual."""
    doubts = np.log(np.maximum(1 - np.array(soft_dice), LEAST_ERROR))
    doubts -= doubts.mean()
    dice = np.clip(true_dice, 0.02, 0.99)
    fitted = (USUAL_EXPONENT + doubts @ np.log((1 - dice) / dice)) / (1 + doubts @ doubts)
    return round(float(np.clip(fitted, *EXPONENTS)), 2)


def _spreads(rows: Sequence[Array]) -> tuple[Spread, ...]:
    if len(rows) < FEWEST_CALIBRATING:
        return ()
    means, deviations = np.mean(rows, axis=0), np.std(rows, axis=0, ddof=1)
    widths = np.hypot(deviations, LEAST_DEVIATION)
    return tuple(
        Spread(round(mean, 3), round(width, 3)) for mean, width in zip(means, widths, strict=True)
    )
