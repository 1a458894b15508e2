"""What a site reports about a model. All of it is aggregate."""

import math
from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveInt

from locum.scenario.fields import Fraction, Settings

DiceByLabel = dict[str, Fraction | None]
"""Each label's mean Dice over cases. It is None where no case had the label in either mask."""
Interval = tuple[float, float]
FEWEST_FOR_AN_INTERVAL = 5
"""No interval comes from fewer patients."""


def mean_of_measured(scores: Iterable[float | None]) -> float | None:
    measured = [score for score in scores if score is not None]
    return math.fsum(measured) / len(measured) if measured else None


class Details(Settings):
    """One label's metrics, over the test cases that have it in either mask."""

    cases: int
    interval: Interval | None
    worst_dice: float
    hd95: float
    surface_dice: float
    components: float
    true_components: float


class Group(Settings):
    patients: int
    dice: float | None


class Estimate(Settings):
    """A mean over patients, with their standard deviation."""

    patients: PositiveInt
    mean: float
    deviation: NonNegativeFloat

    def negated(self) -> "Estimate":
        return self.model_copy(update={"mean": -self.mean})


class LabelEvidence(Settings):
    dice: Estimate
    hd95: float
    size: float
    """The medians of HD95, and of the diagonal of the true label's box, coarsely rounded up."""


class Paired(Settings):
    """A model against an earlier one, patient by patient."""

    dice: Estimate
    """The gain in Dice, as a mean over the labels that both have learnt."""
    labels: dict[str, Estimate]
    hd95: dict[str, Estimate]
    """The logarithm of the factor by which each label's HD95 grew."""

    def negated(self) -> "Paired":
        """Returns the comparison the other way round."""
        return Paired(
            dice=self.dice.negated(),
            labels={label: gain.negated() for label, gain in self.labels.items()},
            hd95={label: growth.negated() for label, growth in self.hd95.items()},
        )


class Evidence(Settings):
    """What the gate decides on. No test case has a part in it."""

    key: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    """The name under which the site keeps each case's scores."""
    labels: dict[str, LabelEvidence]
    against: dict[str, Paired]
    """By the earlier model's key."""


class Scores(Settings):
    validation: DiceByLabel
    test: DiceByLabel
    interval: Interval | None = None
    """The 95% interval of the test Dice, as a mean over labels."""
    details: dict[str, Details] = Field(default_factory=dict)
    groups: dict[str, dict[str, Group]] = Field(default_factory=dict)
    """The scores of groups of test patients, by the table's column and then by its value."""
    evidence: Evidence | None = None

    def without_intervals(self) -> Self:
        details = {
            label: found.model_copy(update={"interval": None})
            for label, found in self.details.items()
        }
        return self.model_copy(update={"interval": None, "details": details})

    @property
    def dice(self) -> float | None:
        return mean_of_measured(self.test.values())

    @property
    def validation_dice(self) -> float | None:
        return mean_of_measured(self.validation.values())
