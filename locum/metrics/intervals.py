"""Bootstrap confidence intervals for a mean Dice."""

from collections.abc import Sequence

import numpy as np

from locum.audit.scores import Interval
from locum.imaging.geometry import Array

RESAMPLES = 1000


def bootstrap_interval(dice: Array, patients: Sequence[str]) -> Interval | None:
    """Returns the 95% interval of the mean Dice over labels, or None with under two patients.

    It resamples patients rather than cases, since one patient's cases are alike.
    `dice` has a row per case and a column per label, with NaN where there was nothing to measure.
    """
    _, patient_of_case = np.unique(patients, return_inverse=True)
    measured = ~np.isnan(dice)
    if len(set(patient_of_case[measured.any(axis=1)])) < 2:
        return None
    count = patient_of_case.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = draws[:, patient_of_case]
    means = np.ma.divide(weights @ np.nan_to_num(dice), weights @ measured).mean(axis=1)
    low, high = np.percentile(means.compressed(), [2.5, 97.5]).round(4)
    return float(low), float(high)
