"""What a site reports about a model. All of it is aggregate."""

import math
from collections.abc import Iterable

from pydantic import Field

from locum.scenario.fields import Fraction, Settings

DiceByLabel = dict[str, Fraction | None]
"""Each label's mean Dice over cases. It is None where no case had the label in either mask."""
Interval = tuple[float, float]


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


class Scores(Settings):
    validation: DiceByLabel
    test: DiceByLabel
    interval: Interval | None = None
    """The bootstrap interval of the test Dice, as a mean over labels."""
    details: dict[str, Details] = Field(default_factory=dict)
    groups: dict[str, dict[str, Group]] = Field(default_factory=dict)
    """The scores of groups of test patients, by the table's column and then by its value."""

    @property
    def dice(self) -> float | None:
        return mean_of_measured(self.test.values())

    @property
    def validation_dice(self) -> float | None:
        return mean_of_measured(self.validation.values())
