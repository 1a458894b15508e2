"""What a site's scans are usually like, and how a version does on them. All of it is aggregate."""

from typing import Annotated, NamedTuple

from pydantic import Field

from locum.scenario.fields import Fraction, Settings

FEWEST_PATIENTS = 8
"""A site with fewer, outside its test set, has no profile: it would describe those few."""


class Spread(NamedTuple):
    mean: float
    deviation: Annotated[float, Field(gt=0)]


Spreads = Annotated[tuple[Spread, ...], Field(max_length=256)]


class LabelProfile(Settings):
    dice: Fraction
    soft_dice: Fraction
    """The two are means over the same cases, and so calibrate the one by the other."""
    deviation: Fraction = 0
    """Of Dice, over the same cases."""
    exponent: float = Field(gt=0, le=10)
    """The odds of an error grow as this power of the network's doubt, 1 minus its soft Dice."""
    volume: Spread
    """Of the logarithm of its predicted volume."""
    is_always_there: bool


class Profile(Settings):
    patients: int
    is_ct: tuple[bool, ...]
    has_air: tuple[bool, ...]
    """Whether each channel has values far below water's, as CT in Hounsfield units has."""
    has_few_values: bool
    """Whether the site's own images could pass for label maps."""
    spacing: Spreads
    extent: Spreads
    """Both are of logarithms, by axis."""
    appearance: Spreads
    """Of percentiles and roughness, after preprocessing."""
    features: Spreads
    """Of the mean and log deviation of some channels of the first and the last convolution."""
    labels: dict[str, LabelProfile]
