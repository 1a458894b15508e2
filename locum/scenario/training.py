"""What a user may say about training and the plan, and what those two resolve to."""

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, model_validator

from locum.scenario.fields import (
    AlsoWritten,
    Choice,
    Fraction,
    Identifier,
    Item,
    OneOrMore,
    Settings,
    Text,
)

Triple = tuple[PositiveInt, PositiveInt, PositiveInt]
Spacing = tuple[PositiveFloat | None, PositiveFloat | None, PositiveFloat | None]
Precision = Literal["auto", "float32"]
Optimiser = Literal["muon", "adam"]
Loss = Literal["dice_and_cross_entropy", "cross_entropy"]
Schedule = Literal["linear", "plateau"]


def _z_is_optional(filler: int | None) -> tuple[BeforeValidator, AlsoWritten]:
    """Let users of 2D images leave out the z axis."""

    def fill(value: Any) -> Any:
        return [filler, *value] if isinstance(value, list) and len(value) == 2 else value

    return BeforeValidator(fill), AlsoWritten(lambda schema: [schema | {"minItems": 2}])


Sizes = Annotated[Triple, *_z_is_optional(1)]


class Window(Settings):
    """CT is clipped to `low` and `high`, then standardised by `mean` and `deviation`."""

    low: float
    high: float
    mean: float
    deviation: PositiveFloat
    compress: bool = False
    """Then apply 0.6 asinh(x), which keeps contrast near `mean` and has room for all else."""


Scheme = Literal["zscore", "none", "unit_range", "byte_range"]
"""Per image: mean 0 and deviation 1; as it is; from 0 to 1; divided by 255."""
Normalisation = Scheme | Window


class NetworkChoice(Choice):
    """A network's name. The other keys are its own arguments, which it checks."""

    name: Text = "unet"


class _StoredUNet(Settings, extra="ignore"):
    features: tuple[int, ...]
    kernels: tuple[Triple, ...]
    strides: tuple[Triple, ...]
    slim: bool


def divisors_of(strides: Iterable[Sequence[int]]) -> tuple[int, ...]:
    """Return the factor by which a network's stages together shrink each axis."""
    return tuple(math.prod(axis) for axis in zip(*strides, strict=True))


class Plan(Settings):
    """Everything besides the weights that shapes a mask: preprocessing, network and windows.

    Axes are z, y, x: superior, posterior, left.
    """

    channels: int
    labels: tuple[str, ...]
    overlapping: bool = False
    """Each label is decided against the background alone, so a voxel may have several."""
    normalisation: tuple[Normalisation, ...]
    crop: bool
    spacing: Spacing
    """The spacing is in millimetres. None keeps each image's own slices."""
    patch: Triple
    """An axis of 1 makes the network 2D."""
    network: NetworkChoice
    """Every argument is spelt out, so that a stored version rebuilds itself from the plan."""
    divisors: Triple
    """The network takes sizes that are multiples of these."""
    overlap: float
    stretch: float
    """One window covers an axis that is at most this many times the patch."""
    prune: bool = False
    """Stray pieces are removed from the labels that a site's masks show as one piece."""
    reasons: tuple[str, ...] = ()
    """Why the planner chose as it did."""

    @model_validator(mode="before")
    @classmethod
    def _from_format_1(cls, stored: Any) -> Any:
        """A plan of format 1 holds the U-Net's arguments among its own fields."""
        if not isinstance(stored, dict) or "network" in stored:
            return stored
        unet = _StoredUNet.model_validate(stored)
        rest = {key: value for key, value in stored.items() if key not in _StoredUNet.model_fields}
        network = NetworkChoice(**unet.model_dump(mode="json"))
        return rest | {"network": network, "divisors": divisors_of(unet.strides)}

    @property
    def flat_axis(self) -> int | None:
        return self.patch.index(1) if 1 in self.patch else None

    @property
    def network_axes(self) -> list[int]:
        return [axis for axis in range(3) if axis != self.flat_axis]

    def along_network_axes(self, stages: Iterable[Sequence[int]]) -> list[list[int]]:
        """Return each stage's sizes, without the axis that a 2D network does not see."""
        return [[sizes[axis] for axis in self.network_axes] for sizes in stages]

    @property
    def dimensions(self) -> int:
        return len(self.network_axes)

    @property
    def classes(self) -> int:
        """The number of classes: the background and each label."""
        return len(self.labels) + 1


class UNetSettings(Settings):
    """The arguments of Locum's U-Net. The planner derives those that are left out."""

    width: int | None = Field(default=None, ge=1, le=512)
    depth: int | None = Field(default=None, ge=3, le=10)
    features: tuple[PositiveInt, ...] | None = Field(default=None, min_length=3)
    kernels: tuple[Sizes, ...] | None = None
    strides: tuple[Sizes, ...] | None = None
    """Where the first stride is over 1, the network works on cells of that many voxels."""
    slim: bool | None = None
    """A slim U-Net has a lighter decoder, and a single convolution at full resolution."""


class PlanSettings(UNetSettings):
    """Overrides for the plan. What is left out is derived from them and from the first site."""

    dimensions: int | None = Field(default=None, ge=2, le=3)
    normalisation: OneOrMore[Normalisation] | None = None
    crop: bool | None = None
    spacing: Annotated[Spacing, *_z_is_optional(None)] | None = None
    patch: Sizes | None = None
    overlap: float | None = Field(default=None, ge=0, le=0.9)
    stretch: float | None = Field(default=None, ge=1)
    prune: bool | None = None


class Recipe(Settings):
    """How every visit trains."""

    steps: int
    batch_size: int
    optimiser: Optimiser
    learning_rate: float
    weight_decay: float
    foreground: float
    """The share of patches that are centred on a label."""
    augment: float
    """Scales the chance of each augmentation; at 1 it is nnU-Net's."""
    precision: Precision
    loss: Loss = "dice_and_cross_entropy"
    schedule: Schedule = "linear"


class TrainingSettings(Settings):
    """A preset, and overrides for the recipe that it gives."""

    preset: Literal["quick", "standard", "full"] = "quick"
    steps: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    optimiser: Optimiser | None = None
    learning_rate: PositiveFloat | None = None
    weight_decay: Fraction | None = None
    foreground: Fraction | None = None
    augment: float | None = Field(default=None, ge=0, le=5)
    precision: Precision | None = None
    loss: Loss | None = None
    schedule: Schedule | None = None


class Task(Settings):
    """A site as a model knows it: its name and its labels."""

    site: Identifier
    labels: tuple[int, ...]
    """The values, in the plan's masks, of the labels that the site annotates."""

    @classmethod
    def of(cls, site: str, annotated: Container[str], labels: Sequence[str]) -> "Task":
        values = (value for value, label in enumerate(labels, start=1) if label in annotated)
        return cls(site=site, labels=tuple(values))


def pruned_labels(
    tasks: Sequence[Task], one_piece: Mapping[str, Container[int]], site: str
) -> tuple[int, ...]:
    """Return the labels that lose their stray pieces at a site.

    Those are the labels that are one piece in the masks of the site that taught them.
    """
    found = label_sources(tasks, site).items()
    return tuple(label for label, teacher in found if label in one_piece.get(teacher, ()))


def label_sources(tasks: Sequence[Task], site: str) -> dict[int, str]:
    """Return each label's teacher: `site` if it has taught it, else the newest site that has."""
    own_last = sorted(tasks, key=lambda task: task.site == site)
    by_label = {label: task.site for task in own_last for label in task.labels}
    return dict(sorted(by_label.items()))


def in_order(earlier: Iterable[Item], now: Iterable[Item]) -> tuple[Item, ...]:
    """Return the sites that have taught a model after a visit, each once and the visited one last.

    `now` has the sites whose cases the visit used, and ends with the visited site.
    """
    *others, last = now
    before = [site for site in dict.fromkeys([*earlier, *others]) if site != last]
    return (*before, last)
