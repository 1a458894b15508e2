"""Removes stray pieces from a label that is known to be one piece."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from locum.imaging.coding import Coding
from locum.imaging.geometry import Array, bounding_box

# Parts that are at most two blocks of this size apart count as one piece with a gap in its mask.
BLOCK_MM = 6
# This is a share of the largest piece. A larger stray is more likely the organ beyond a gap.
LARGEST_STRAY = 0.25
FEWEST_CASES = 10
MOST_EXCEPTIONS = 0.02
# Up to this many stray voxels in a true mask are a slip of the pen.
SPECK = 8


def prune(mask: Array, coding: Coding, labels: Iterable[int], spacing: Sequence[float]) -> None:
    """Erases, in place, each label's pieces that are much smaller than its largest."""
    for label in labels:
        inside = coding.inside(mask, label)
        if box := bounding_box(inside):
            pieces = _pieces(inside[box], spacing)
            sizes = np.bincount(pieces)
            strays = inside[box].copy()
            strays[inside[box]] = sizes[pieces] < LARGEST_STRAY * sizes.max()
            coding.erase(mask[box], label, strays)


def in_one_piece(
    masks: Iterable[Array],
    coding: Coding,
    labels: Sequence[int],
    spacing: Sequence[float],
    coarseness: float = 1,
) -> tuple[int, ...]:
    """Returns the labels that occur in enough of these true masks, nearly always as one piece.

    A voxel here stands for `coarseness` voxels of the grid on which the masks were drawn.
    """
    has_strays: dict[int, list[bool]] = {label: [] for label in labels}
    for mask in masks:
        for label, found in has_strays.items():
            inside = coding.inside(mask, label)
            if box := bounding_box(inside):
                sizes = np.bincount(_pieces(inside[box], spacing))
                found.append(bool((sizes.sum() - sizes.max()) * coarseness > SPECK))
    return tuple(
        label
        for label, found in has_strays.items()
        if len(found) >= FEWEST_CASES and np.mean(found) <= MOST_EXCEPTIONS
    )


def _pieces(inside: Array, spacing: Sequence[float]) -> Array:
    """Returns, for each true voxel of `inside`, the number of the piece that it belongs to."""
    blocks = tuple(
        (index * min(step / BLOCK_MM, 1)).astype(int)
        for index, step in zip(np.nonzero(inside), spacing, strict=True)
    )
    coarse = np.zeros([index.max() + 1 for index in blocks], bool)
    coarse[blocks] = True
    numbers = ndimage.label(ndimage.maximum_filter(coarse, 3), np.ones((3, 3, 3)))[0]
    return np.asarray(numbers[blocks])
