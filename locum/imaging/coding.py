"""How one array of whole numbers holds a scenario's labels."""

from dataclasses import dataclass

import numpy as np

from locum.imaging.geometry import Array
from locum.scenario.training import Plan

WIDTHS = (np.uint8, np.int16, np.int32, np.int64)


@dataclass(frozen=True)
class Coding:
    """A voxel holds its label's number, from 1. Where labels may overlap, it has a bit for each."""

    count: int
    overlapping: bool = False

    @classmethod
    def of(cls, plan: Plan) -> "Coding":
        return cls(len(plan.labels), plan.overlapping)

    @property
    def labels(self) -> range:
        return range(1, self.count + 1)

    @property
    def ignored(self) -> int:
        """The value of a voxel that nobody annotated. It is neither taught nor scored."""
        return 1 << self.count if self.overlapping else self.count + 1

    def blank(self, shape: tuple[int, ...]) -> Array:
        return np.zeros(shape, next(kind for kind in WIDTHS if np.iinfo(kind).max >= self.ignored))

    def inside(self, mask: Array, label: int) -> Array:
        return np.asarray(mask & _bit(label) != 0 if self.overlapping else mask == label)

    def labelled(self, mask: Array) -> Array:
        return np.asarray((mask > 0) & (mask != self.ignored))

    def present(self, mask: Array) -> tuple[int, ...]:
        values = np.unique(mask[mask > 0])
        return tuple(label for label in self.labels if self.inside(values, label).any())

    def paint(self, mask: Array, label: int, where: Array) -> None:
        if self.overlapping:
            np.bitwise_or(mask, _bit(label), out=mask, where=where)
        else:
            np.copyto(mask, label, where=where)

    def erase(self, mask: Array, label: int, where: Array | bool = True) -> None:
        value = _bit(label) if self.overlapping else label
        np.subtract(mask, value, out=mask, where=self.inside(mask, label) & where)

    def flattened(self, mask: Array) -> Array:
        """Returns a plain label map to look at, in which the later of two labels shows."""
        flat = np.zeros(mask.shape, np.uint8)
        for label in self.present(mask):
            flat[self.inside(mask, label)] = label
        return flat


def _bit(label: int) -> int:
    return 1 << (label - 1)
