"""The gate's statistics: what a site's patients show about a version, and how surely.

A site may have very few patients, so each standard deviation is pooled with a usual one, which
counts as `PRIOR_PATIENTS`. Bounds are one-sided, from Student's t.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal

from locum.audit.criteria import ROUNDING
from locum.audit.scores import Estimate

Outcome = Literal["pass", "refuse", "undecided"]

GATE_PATIENTS = 8
"""A site with fewer validation patients adds training patients, to see forgetting."""
CONFIDENCE = 0.95
PRIOR_PATIENTS = 2
# Usual standard deviations over patients: of a gain in Dice, of Dice, and of a log ratio of HD95.
USUAL_GAIN, USUAL_DICE, USUAL_GROWTH = 0.02, 0.05, 0.4
# A version passes only if it is shown to be no further than this beyond the gate's margin.
MOST_HARM, MOST_SHORTFALL = 0.04, 0.15
MOST_PATIENTS = 1000


@dataclass(frozen=True)
class Test:
    """Whether a mean reaches `least`."""

    estimate: Estimate
    least: float
    usual_deviation: float
    slack: float
    """How far below `least` the mean must be shown not to lie."""

    @classmethod
    def of_gain(cls, gain: Estimate, most_drop: float) -> "Test":
        return cls(gain, -most_drop, USUAL_GAIN, MOST_HARM)

    @classmethod
    def of_dice(cls, dice: Estimate, least: float) -> "Test":
        return cls(dice, least, USUAL_DICE, MOST_SHORTFALL if least else math.inf)

    @classmethod
    def of_growth(cls, growth: Estimate, most: float) -> "Test":
        return cls(growth.negated(), -math.log(most), USUAL_GROWTH, math.inf)

    @property
    def outcome(self) -> Outcome:
        return self._outcome(self.estimate.patients)

    @property
    def patients_lacking(self) -> int | None:
        """How many more patients would settle it, if they are like these. None if very many."""
        known = self.estimate.patients
        enough = (
            count for count in range(known, MOST_PATIENTS) if self._outcome(count) != "undecided"
        )
        return next((count - known for count in enough), None)

    def margin(self, patients: int | None = None) -> float:
        """The distance from the mean to either bound."""
        from scipy.special import stdtrit

        known, count = self.estimate.patients - 1, patients or self.estimate.patients
        variance = known * self.estimate.deviation**2 + PRIOR_PATIENTS * self.usual_deviation**2
        error = math.sqrt(variance / (known + PRIOR_PATIENTS) / count)
        return float(stdtrit(count - 1 + PRIOR_PATIENTS, CONFIDENCE)) * error

    def _outcome(self, patients: int) -> Outcome:
        lead, margin = self.estimate.mean - self.least + ROUNDING, self.margin(patients)
        if lead >= 0 and lead - margin >= -self.slack:
            return "pass"
        return "refuse" if lead + margin < 0 else "undecided"


def detectable_drop(patients: int, most_drop: float, deviation: float = USUAL_GAIN) -> float:
    """Returns the drop in Dice that gets through the gate only one time in twenty."""
    test = Test.of_gain(Estimate(patients=patients, mean=0, deviation=deviation), most_drop)
    lowest_passing = test.least + max(test.margin() - test.slack, 0)
    return NormalDist().inv_cdf(CONFIDENCE) * deviation / math.sqrt(patients) - lowest_passing
