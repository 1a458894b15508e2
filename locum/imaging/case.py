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
    """By channel name. The name is empty where one file holds all channels."""
    masks: dict[Path, str | None] = field(default_factory=dict)
    """Each file, with a structure's name if it holds just that one."""
    patient: str | None = None
    subset: Subset | None = None
    attributes: dict[str, str] = field(default_factory=dict)

    @property
    def path(self) -> Path:
        """What a message calls this case."""
        files = next(iter(self.images.values()))
        return files[0] if len(files) == 1 else files[0].parent

    @property
    def files(self) -> list[Path]:
        return [*(path for files in self.images.values() for path in files), *self.masks]


@dataclass(frozen=True)
class Collection:
    """A site's cases, and what its layout says about them."""

    cases: list[Case]
    layout: str
    value_names: dict[int, str] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()
    grouping: str | None = None
    """What groups the cases into patients. Without it they are disjoint by file only."""

    def names_of_channels(self, case: Case) -> tuple[str, ...]:
        return self.channel_names or tuple(case.images)
