"""Settings of a simulated site."""

from typing import Literal, Self

from pydantic import Field, model_validator

from locum.scenario.fields import Fraction, Part, Settings


class Scanner(Settings):
    """Effects on an image, applied in this order. The defaults change nothing."""

    contrast: tuple[Fraction, ...] = Field(default=(0.0, 1.0), min_length=2)
    """The new brightness at evenly spaced old ones, from darkest to brightest."""
    bias: float = Field(default=0.0, ge=0, le=2)
    """Standard deviation of the logarithm of a smooth gain field."""
    thickness: int = Field(default=1, ge=1)
    """How many of the original slices one slice spans."""
    noise: Fraction = 0.0
    """Standard deviation, as a share of the image's range."""


class Simulation(Settings):
    phantom: Literal["cardiac", "thorax"] | None = None
    cases: int | None = Field(default=None, ge=1, le=100_000)
    share: Part = "1/1"
    """'2/4' is the second of four parts of the patients in `data`."""
    scanner: Scanner = Scanner()

    @model_validator(mode="after")
    def _phantoms_are_counted(self) -> Self:
        if self.phantom and not self.cases:
            raise ValueError("does not say how many phantoms to make. Add 'cases: 20'")
        return self
