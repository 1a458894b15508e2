"""Scores of whole cases."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from locum.imaging.geometry import Array, bounding_box


class Outline(NamedTuple):
    hd95: float
    surface_dice: float
    components: int
    true_components: int


def dice(predicted: Array, true: Array) -> float | None:
    """2|A and B| / (|A| + |B|), or None if both are empty."""
    total = int(np.count_nonzero(predicted)) + int(np.count_nonzero(true))
    return 2 * int(np.count_nonzero(predicted & true)) / total if total else None


def outline(
    predicted: Array, true: Array, spacing: Sequence[float], tolerance: float
) -> Outline | None:
    """From the distances between the two masks' border voxels. None if both are empty.

    HD95 is the larger of the two directions' 95th percentiles, and surface Dice the share of all
    border voxels within `tolerance`. With one mask empty they are the image's diagonal and 0.
    """
    (ours, pieces), (theirs, true_pieces) = (_border(it, spacing) for it in (predicted, true))
    if not (pieces or true_pieces):
        return None
    if not (pieces and true_pieces):
        sides = (size * step for size, step in zip(true.shape, spacing, strict=True) if size > 1)
        return Outline(math.hypot(*sides), 0.0, pieces, true_pieces)
    distances = [
        KDTree(to, balanced_tree=False).query(points)[0]
        for points, to in ((ours, theirs), (theirs, ours))
    ]
    hd95 = max(np.percentile(it, 95) for it in distances)
    near = np.concatenate(distances) <= tolerance + 1e-6
    return Outline(float(hd95), float(near.mean()), pieces, true_pieces)


def _border(mask: Array, spacing: Sequence[float]) -> tuple[Array, int]:
    """Where the border voxels lie, and how many pieces touch neither by face nor by corner."""
    if not (box := bounding_box(mask)):
        return np.empty(0), 0
    inside = mask[box]
    # A picture has no neighbours above and below.
    faces = ndimage.generate_binary_structure(3, 1)[
        tuple(slice(1, 2) if size == 1 else slice(None) for size in mask.shape)
    ]
    border = inside ^ ndimage.binary_erosion(inside, faces)
    voxels = np.argwhere(border) + np.array([it.start for it in box])
    return voxels * spacing, ndimage.label(inside, np.ones([3] * mask.ndim))[1]
