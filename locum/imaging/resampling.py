"""Resampling between two grids that cover the same box, one axis at a time."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from locum.imaging.geometry import Array, Box

# Slabs of this size stay in the processor's cache through all three passes.
SLAB_VOXELS = 1 << 20


def resample(volume: Array, shape: Sequence[int], *, part: Box | None = None) -> Array:
    """Interpolates linearly, and averages where it shrinks. `part` limits the result to a box."""
    part = part or tuple(slice(0, size) for size in shape)
    if volume.shape == tuple(shape):
        return volume[part].astype(np.float32)
    slices, rows, columns = (
        _weights(old, new)[kept] for old, new, kept in zip(volume.shape, shape, part, strict=True)
    )
    result = np.empty((slices.shape[0], rows.shape[0], columns.shape[0]), np.float32)
    plane = max(volume[0].size, result[0].size)
    thickness = max(1, SLAB_VOXELS // plane)
    for start in range(0, len(result), thickness):
        weights = slices[start : start + thickness]
        used = slice(weights.indices.min(), weights.indices.max() + 1)
        slab = weights[:, used] @ volume[used].astype(np.float32).reshape(-1, volume[0].size)
        slab = slab.reshape(-1, *volume.shape[1:]).transpose(1, 0, 2)
        slab = (rows @ slab.reshape(len(slab), -1)).reshape(-1, volume.shape[2])
        slab = (columns @ slab.T).reshape(*result.shape[:0:-1], -1)
        result[start : start + thickness] = slab.transpose(2, 1, 0)
    return result


def resample_labels(mask: Array, shape: Sequence[int]) -> Array:
    for axis, (old, new) in enumerate(zip(mask.shape, shape, strict=True)):
        if old != new:
            mask = mask.take(((np.arange(new) + 0.5) * old / new).astype(int), axis)
    return mask


def scaled_box(box: Box, old: Sequence[int], new: Sequence[int]) -> Box:
    """The part of the new grid that covers `box` of the old one."""
    return tuple(
        slice(part.start * after // before, math.ceil(part.stop * after / before))
        for part, before, after in zip(box, old, new, strict=True)
    )


def _weights(old: int, new: int) -> csr_array:
    """Row i holds the share of each old voxel in new voxel i."""
    scale = old / new
    centres = (np.arange(new)[:, None] + 0.5) * scale - 0.5
    # The overlap of a new voxel with each old one. When upsampling, that is a tent filter.
    reach = (max(scale, 1) + 1) / 2
    taps = np.ceil(centres - reach).astype(int) + np.arange(math.ceil(2 * reach) + 1)
    shares = (reach - np.abs(taps - centres)).clip(0, 1)
    shares /= shares.sum(axis=1, keepdims=True)
    row, tap = np.nonzero(shares)
    entries = shares[row, tap].astype(np.float32), (row, taps[row, tap].clip(0, old - 1))
    return csr_array(entries, shape=(new, old))
