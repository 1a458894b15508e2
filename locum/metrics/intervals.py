"""Confidence intervals for a mean Dice, and tests between methods."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from locum.audit.scores import FEWEST_FOR_AN_INTERVAL, Interval
from locum.imaging.geometry import Array

RESAMPLES = 1000


def bootstrap_interval(dice: Array, patients: Sequence[str]) -> Interval | None:
    """Returns the 95% interval of the mean Dice over labels, or None with too few patients.

    It resamples patients rather than cases, since one patient's cases are alike. It takes
    only the standard error from that, since percentiles are too narrow in a small sample.
    `dice` has a row per case and a column per label, with NaN where there was nothing to measure.
    """
    _, patient_of_case = np.unique(patients, return_inverse=True)
    measured = ~np.isnan(dice)
    contributing = len(set(patient_of_case[measured.any(axis=1)]))
    if contributing < FEWEST_FOR_AN_INTERVAL:
        return None
    count = patient_of_case.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = draws[:, patient_of_case]
    means = np.ma.divide(weights @ np.nan_to_num(dice), weights @ measured).mean(axis=1)
    mean = np.ma.masked_invalid(dice).mean(axis=0).mean()
    error = means.std() * math.sqrt(contributing / (contributing - 1))
    half = stdtrit(contributing - 1, 0.975) * error
    low, high = np.clip([mean - half, mean + half], 0, 1).round(4)
    return float(low), float(high)


class Tested(NamedTuple):
    difference: float
    interval: Interval
    p: float


def paired_test(by_site: Sequence[Array], by_training: Sequence[float]) -> Tested:
    """Tests the mean over sites of the mean difference over each site's patients.

    Its variance is that from sampling each site's patients, plus that between independent
    trainings. The degrees of freedom are Welch's and Satterthwaite's.
    """
    mean = float(np.mean([differences.mean() for differences in by_site]))
    samples = [*(differences / len(by_site) for differences in by_site), np.array(by_training)]
    variances = np.array([sample.var(ddof=1) / len(sample) for sample in samples])
    if not variances.any():
        return Tested(mean, (mean, mean), float(mean == 0))
    freedom = variances.sum() ** 2 / (variances**2 / [len(sample) - 1 for sample in samples]).sum()
    error = math.sqrt(variances.sum())
    half = float(stdtrit(freedom, 0.975)) * error
    return Tested(mean, (mean - half, mean + half), float(2 * stdtr(freedom, -abs(mean) / error)))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusts p-values for their number, by Holm's step-down method (1979)."""
    order = np.argsort(p_values)
    raised = np.array(p_values)[order] * np.arange(len(order), 0, -1)
    return list(map(float, np.maximum.accumulate(raised).clip(max=1)[np.argsort(order)]))
