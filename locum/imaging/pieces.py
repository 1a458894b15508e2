"""Removes stray pieces from a label that is known to be one piece."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import ndimage

from locum.imaging.geometry import Array, bounding_box

# Parts that are at most two such blocks apart count as one piece, which a mask has only broken.
BLOCK_MM = 6
# Of the largest piece. A larger one is more likely a part of the organ beyond a gap.
LARGEST_STRAY = 0.25
FEWEST_CASES = 10
MOST_EXCEPTIONS = 0.02
# Up to this many stray voxels in a true mask are a slip of the pen.
SPECK = 8


def prune(mask: Array, labels: Iterable[int], spacing: Sequence[float]) -> None:
    """In place."""
    for label in labels:
        if box := bounding_box(inside := mask == label):
            pieces = _pieces(inside[box], spacing)
            sizes = np.bincount(pieces)
            mask[box][inside[box]] = label * (sizes[pieces] >= LARGEST_STRAY * sizes.max())


def in_one_piece(
    masks: Iterable[Array], labels: Sequence[int], spacing: Sequence[float], coarseness: float = 1
) -> tuple[int, ...]:
    """The labels that are one piece in nearly all of these true masks, if there are enough.

    A voxel here stands for `coarseness` of those in which the masks were drawn.
    """
    has_strays: dict[int, list[bool]] = {label: [] for label in labels}
    for mask in masks:
        for label, found in has_strays.items():
            if box := bounding_box(inside := mask == label):
                sizes = np.bincount(_pieces(inside[box], spacing))
                found.append(bool((sizes.sum() - sizes.max()) * coarseness > SPECK))
    return tuple(
        label
        for label, found in has_strays.items()
        if len(found) >= FEWEST_CASES and np.mean(found) <= MOST_EXCEPTIONS
    )


def _pieces(inside: Array, spacing: Sequence[float]) -> Array:
    """For each voxel of `inside`, the number of its piece."""
    blocks = tuple(
        (index * min(step / BLOCK_MM, 1)).astype(int)
        for index, step in zip(np.nonzero(inside), spacing, strict=True)
    )
    coarse = np.zeros([index.max() + 1 for index in blocks], bool)
    coarse[blocks] = True
    numbers = ndimage.label(ndimage.maximum_filter(coarse, 3), np.ones((3, 3, 3)))[0]
    return np.asarray(numbers[blocks])
