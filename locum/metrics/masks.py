"""Dice and surface distances between a case's predicted and true masks."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from locum.imaging.coding import Coding
from locum.imaging.geometry import Array, bounding_box, shape_of


class Outline(NamedTuple):
    """How well two masks' surfaces agree, and how many connected components each mask has."""

    hd95: float
    surface_dice: float
    components: int
    true_components: int


def label_pairs(
    mask: Array, truth: Array, coding: Coding, values: Mapping[str, int], unknown: Container[int]
) -> Iterator[tuple[str, tuple[Array, Array] | None]]:
    """Yields each label with its predicted and its true voxels, or with None if it is unknown."""
    is_annotated = truth != coding.ignored
    for label, value in values.items():
        if value in unknown:
            yield label, None
        else:
            yield label, (coding.inside(mask, value) & is_annotated, coding.inside(truth, value))


def dice(predicted: Array, true: Array) -> float | None:
    """Returns 2|A and B| / (|A| + |B|), or None if both are empty."""
    total = int(np.count_nonzero(predicted)) + int(np.count_nonzero(true))
    return 2 * int(np.count_nonzero(predicted & true)) / total if total else None


def diagonal(mask: Array, spacing: Sequence[float]) -> float:
    """Returns the length of the diagonal of the mask's box, or 0 if it is empty."""
    box = bounding_box(mask)
    return math.hypot(*np.multiply(shape_of(box), spacing)) if box else 0.0


def outline(
    predicted: Array, true: Array, spacing: Sequence[float], tolerance: float
) -> Outline | None:
    """Measures the distances between the masks' border voxels. Returns None if both are empty.

    HD95 is the larger of the two directions' 95th percentiles, and surface Dice the share of all
    border voxels within `tolerance`. With one mask empty they are the image's diagonal and 0.
    """
    border, pieces = _border(predicted, spacing)
    true_border, true_pieces = _border(true, spacing)
    if not (pieces or true_pieces):
        return None
    if not (pieces and true_pieces):
        sides = (size * step for size, step in zip(true.shape, spacing, strict=True) if size > 1)
        return Outline(math.hypot(*sides), 0.0, pieces, true_pieces)
    distances = [
        KDTree(targets, balanced_tree=False).query(points)[0]
        for points, targets in ((border, true_border), (true_border, border))
    ]
    hd95 = max(np.percentile(one_way, 95) for one_way in distances)
    near = np.concatenate(distances) <= tolerance + 1e-6
    return Outline(float(hd95), float(near.mean()), pieces, true_pieces)


def _border(mask: Array, spacing: Sequence[float]) -> tuple[Array, int]:
    """Returns the border voxels' positions, and the number of components (a corner connects)."""
    if not (box := bounding_box(mask)):
        return np.empty(0), 0
    inside = mask[box]
    # A 2D image has no neighbours above and below.
    faces = ndimage.generate_binary_structure(3, 1)[
        tuple(slice(1, 2) if size == 1 else slice(None) for size in mask.shape)
    ]
    border = inside ^ ndimage.binary_erosion(inside, faces)
    voxels = np.argwhere(border) + np.array([extent.start for extent in box])
    return voxels * spacing, ndimage.label(inside, np.ones([3] * mask.ndim))[1]
