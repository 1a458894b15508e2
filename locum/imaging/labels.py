"""Label alignment (figure 10 of the Lifelong nnU-Net paper): merge, drop and rename per site."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from locum.imaging.geometry import Array
from locum.imaging.scan import Mark, Structure
from locum.scenario.source import Source


@dataclass(frozen=True)
class Alignment:
    """Maps the structures in one source's masks to the scenario's labels."""

    source: Source
    labels: tuple[str, ...]

    def label_of(self, mark: Mark, among: Sequence[Mark]) -> str | None:
        """Returns the scenario's label for `mark`, or None. `among` is all marks of its mask."""
        rules = self.source.labels or {label: (label,) for label in self.labels}
        if any(map(mark.is_called, self.source.drop)):
            return None
        for label, keys in rules.items():
            if any(map(mark.is_called, keys)):
                return label
        is_binary = len(self.labels) == 1 and len(among) == 1 and not self.source.labels
        # A structure with another name is another structure.
        return self.labels[0] if is_binary and not mark.by_name else None

    def drops(self, mark: Mark) -> bool:
        return "others" in self.source.drop or any(map(mark.is_called, self.source.drop))

    def paint(self, structures: Sequence[Structure], shape: tuple[int, ...]) -> Array:
        """Draws one label map. Where structures overlap, the label listed later wins."""
        marks = [structure.mark for structure in structures]
        assigned = [self.label_of(mark, marks) for mark in marks]
        mask = np.zeros(shape, np.uint8)
        for value, label in enumerate(self.labels, start=1):
            for structure, assigned_label in zip(structures, assigned, strict=True):
                if assigned_label == label:
                    np.copyto(mask, np.uint8(value), where=structure.draw())
        return mask
