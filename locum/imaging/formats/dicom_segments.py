"""A DICOM SEG's segments as masks. Each frame is placed alone, since empty ones are left out."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from pydicom import Dataset

from locum.imaging.formats.dicom import stored_values
from locum.imaging.formats.dicom_frames import Frame, frames_of
from locum.imaging.geometry import TOLERANCE_IN_VOXELS, Array, Grid
from locum.imaging.scan import Mark, Structure, reading
from locum.support.errors import UserError


def seg_structures(path: Path, header: Dataset, grid: Grid) -> list[Structure]:
    frames = frames_of(path, header)
    pixels = cache(partial(stored_values, path))
    return [
        Structure(
            Mark(int(segment.SegmentNumber), segment.SegmentLabel, True),
            partial(_draw, frames, pixels, int(segment.SegmentNumber), grid),
        )
        for segment in header.SegmentSequence
        if segment.SegmentNumber
    ]


def _draw(frames: Sequence[Frame], pixels: Callable[[], Array], number: int, grid: Grid) -> Array:
    inside = np.zeros(grid.stored_shape, bool)
    with reading(frames[0].path):
        for frame, (values,) in zip(frames, pixels(), strict=True):
            drawn = _segment_in(frame, values, number)
            if drawn is not None and drawn.any():
                _place(drawn, frame, grid, inside)
    return grid.from_stored(inside)


def _segment_in(frame: Frame, values: Array, number: int) -> Array | None:
    if frame.header.SegmentationType == "LABELMAP":
        return np.asarray(values == number)
    if frame.value("SegmentIdentificationSequence", "ReferencedSegmentNumber") != number:
        return None
    return np.asarray(values >= frame.header.get("MaximumFractionalValue", 1) / 2)


def _place(drawn: Array, frame: Frame, grid: Grid, inside: Array) -> None:
    """Adds a frame to `inside`, if its pixels are voxels of the image in any orientation."""
    if frame.position is None and inside.shape == (1, *drawn.shape):  # An X-ray has no position.
        inside[0] |= drawn
        return
    if frame.position is not None:
        lengths = np.maximum(np.array(drawn.shape) - 1, 1)
        sides = (frame.steps[:, ::-1] * lengths).T
        first, *ends = grid.stored_indices_of(frame.position + np.vstack([np.zeros(3), sides]))
        start, steps = np.rint(first), np.rint((ends - first) / lengths[:, None])
        errors = [first - start, *(ends - start - steps * lengths[:, None])]
        voxels = (start + np.argwhere(drawn) @ steps).astype(int)
        is_aligned = np.abs(errors).max() <= TOLERANCE_IN_VOXELS and np.abs(steps).sum() == 2
        if is_aligned and voxels.min() >= 0 and (voxels < inside.shape).all():
            inside[*voxels.T] = True
            return
    raise UserError(
        f"{frame.path}: lies elsewhere than its image. Its frame {frame.index + 1} is on no slice "
        f"of {grid}. Export it on the grid of the series that it was drawn on."
    )
