"""Label alignment (figure 10 of the Lifelong nnU-Net paper): merge, drop and rename per site."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from locum.imaging.coding import Coding
from locum.imaging.geometry import Array
from locum.imaging.scan import Mark, Structure
from locum.scenario.fields import plain
from locum.scenario.source import Source

LEAST_SHOWING = 0.1


class Painted(NamedTuple):
    mask: Array
    unknown: tuple[int, ...]
    """The values of the labels that it says nothing about."""
    hidden: tuple[int, ...]
    """Those that later labels have covered, wholly or nearly."""


@dataclass(frozen=True)
class Alignment:
    """Maps the structures in one source's masks to the scenario's labels."""

    source: Source
    labels: tuple[str, ...]
    overlapping: bool = False

    @property
    def coding(self) -> Coding:
        return Coding(len(self.labels), self.overlapping)

    def with_regions(self, regions: Mapping[str, tuple[int, ...]]) -> "Alignment":
        """Takes nnU-Net's regions, each a set of values, for the labels of the same names."""
        by_name = {plain(name): values for name, values in regions.items()}
        rules = {label: by_name[plain(label)] for label in self.labels if plain(label) in by_name}
        if self.source.labels or not rules:
            return self
        return replace(self, source=self.source.model_copy(update={"labels": rules}))

    def labels_of(self, mark: Mark, among: Sequence[Mark]) -> list[str]:
        """Returns the scenario's labels for `mark`. `among` is all marks of its mask."""
        rules = self.source.labels or {label: (label,) for label in self.labels}
        if self.ignores(mark) or any(map(mark.is_called, self.source.drop)):
            return []
        if found := [label for label, keys in rules.items() if any(map(mark.is_called, keys))]:
            return found
        marks = [other for other in among if not self.ignores(other)]
        is_binary = len(self.labels) == 1 and len(marks) == 1 and not self.source.labels
        # A structure with another name is another structure.
        return [self.labels[0]] if is_binary and not mark.by_name else []

    def ignores(self, mark: Mark) -> bool:
        is_nnunets = mark.name == "ignore" and not mark.by_name
        return is_nnunets or any(map(mark.is_called, self.source.ignore))

    def drops(self, mark: Mark) -> bool:
        return "others" in self.source.drop or any(map(mark.is_called, self.source.drop))

    def paint(self, structures: Sequence[Structure], shape: tuple[int, ...]) -> Painted:
        """Draws the labels in order, so that the later one wins if they may not overlap."""
        marks = [structure.mark for structure in structures]
        assigned = [self.labels_of(mark, marks) for mark in marks]
        mask, sizes = self.coding.blank(shape), Counter[int]()
        for value, label in enumerate(self.labels, start=1):
            for structure, labels in zip(structures, assigned, strict=True):
                if label in labels:
                    drawn = structure.draw()
                    self.coding.paint(mask, value, drawn)
                    sizes[value] = max(sizes[value], int(np.count_nonzero(drawn)))
        may_cover = any(mark.by_name for mark in marks) and not self.overlapping
        hidden = tuple(
            value
            for value, size in sizes.items()
            if may_cover and np.count_nonzero(mask == value) < LEAST_SHOWING * size
        )
        for structure in structures:
            if self.ignores(structure.mark):
                mask[structure.draw()] = self.coding.ignored
        lacking = tuple(value for value in self.coding.labels if not sizes[value])
        return Painted(mask, lacking if self.source.absent == "unknown" else (), hidden)
