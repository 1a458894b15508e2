"""Removes stray pieces from a label that is known to be one piece."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from locum.imaging.geometry import Array, bounding_box

# Parts that are at most two such blocks apart count as one piece, which a mask has only broken.
BLOCK_MM = 6
FEWEST_CASES = 10
MOST_EXCEPTIONS = 0.02
# Up to this many stray voxels in a true mask are a slip of the pen.
SPECK = 8


def strays(inside: Array, spacing: Sequence[float]) -> Array:
    """The voxels that do not belong to the largest piece."""
    voxels = np.nonzero(inside)
    blocks = tuple(
        (index * min(step / BLOCK_MM, 1)).astype(int)
        for index, step in zip(voxels, spacing, strict=True)
    )
    coarse = np.zeros([index.max() + 1 for index in blocks], bool)
    coarse[blocks] = True
    pieces = ndimage.label(ndimage.maximum_filter(coarse, 3), np.ones((3, 3, 3)))[0][blocks]
    found = np.zeros_like(inside)
    found[voxels] = pieces != np.bincount(pieces).argmax()
    return found


def prune(mask: Array, labels: Iterable[int], spacing: Sequence[float]) -> None:
    """In place."""
    for label in labels:
        if box := bounding_box(inside := mask == label):
            mask[box][strays(inside[box], spacing)] = 0


def in_one_piece(
    masks: Iterable[Array], labels: Sequence[int], spacing: Sequence[float]
) -> tuple[int, ...]:
    """The labels from which pruning would take next to nothing, in enough of these true masks."""
    has_strays: dict[int, list[bool]] = {label: [] for label in labels}
    for mask in masks:
        for label, found in has_strays.items():
            if box := bounding_box(inside := mask == label):
                found.append(bool(strays(inside[box], spacing).sum() > SPECK))
    return tuple(
        label
        for label, found in has_strays.items()
        if len(found) >= FEWEST_CASES and np.mean(found) <= MOST_EXCEPTIONS
    )
