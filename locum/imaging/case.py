"""A case: the files of one image and of its masks, before any of them is read."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

Subset = Literal["training", "validation", "test"]
SUBSETS: tuple[Subset, ...] = ("training", "validation", "test")

Files = tuple[Path, ...]
"""One file, or the slices of one DICOM series."""


@dataclass(frozen=True)
class Case:
    name: str
    images: dict[str, Files]
    """The files of each channel, by name. The name is empty where one file holds all channels."""
    masks: dict[Path, str | None] = field(default_factory=dict)
    """Each mask file, with a structure's name if the file holds only that structure."""
    patient: str | None = None
    subset: Subset | None = None
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        """The path by which messages refer to this case."""
        files = next(iter(self.images.values()))
        return files[0] if len(files) == 1 else files[0].parent

    @property
    def files(self) -> list[Path]:
        return [*(path for files in self.images.values() for path in files), *self.masks]


@dataclass(frozen=True)
class Collection:
    """A site's cases, and what their layout (the arrangement of the files) says about them."""

    cases: list[Case]
    layout: str
    value_names: dict[int, str] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()
    regions: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """The values that make up each label, if nnU-Net's dataset.json gives any as a list."""
    grouping: str | None = None
    """Says how cases were grouped into patients. If None, subsets are disjoint by file only."""
    unused: tuple[str, ...] = ()
    """The columns of its tables that nothing reads."""

    def names_of_channels(self, case: Case) -> tuple[str, ...]:
        return self.channel_names or tuple(case.images)
