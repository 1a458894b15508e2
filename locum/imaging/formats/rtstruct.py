"""RTSTRUCT contours as masks. A voxel belongs to a structure if its centre lies inside."""

from functools import partial
from pathlib import Path

import numpy as np
from pydicom import Dataset

from locum.imaging.geometry import TOLERANCE_IN_VOXELS, Array, Grid
from locum.imaging.scan import Mark, Structure, reading
from locum.support.errors import UserError


def rtstruct_structures(path: Path, dataset: Dataset, grid: Grid) -> list[Structure]:
    contours = {
        item.ReferencedROINumber: [
            contour
            for contour in item.get("ContourSequence", [])
            if contour.ContourGeometricType.startswith("CLOSED") and "ContourData" in contour
        ]
        for item in dataset.get("ROIContourSequence", [])
    }
    # Planning systems also list points, and names from a template that nobody contoured.
    return [
        Structure(Mark(None, roi.ROIName, True), partial(_draw, path, roi.ROIName, drawn, grid))
        for roi in dataset.StructureSetROISequence
        if (drawn := contours.get(roi.ROINumber))
    ]


def fill_polygon(corners: Array, shape: tuple[int, ...]) -> Array:
    """Marks the pixels whose centres have an odd number of edges to their left."""
    # Rounding makes a corner that lies on a centre fall on the same side in every format.
    start = np.round(corners, 3)
    end = np.roll(start, -1, axis=0)
    rows = np.arange(shape[0])[:, None]
    row, edge = np.nonzero((start[:, 0] <= rows) != (end[:, 0] <= rows))
    rise, run = (end - start)[edge].T
    column = np.ceil(start[edge, 1] + (row - start[edge, 0]) * run / rise).clip(0, shape[1])
    crossings = np.zeros((shape[0], shape[1] + 1), bool)
    np.logical_xor.at(crossings, (row, column.astype(int)), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]


def _draw(path: Path, name: str, contours: list[Dataset], grid: Grid) -> Array:
    inside = np.zeros(grid.stored_shape, bool)
    with reading(path):
        # A contour that is stored twice would be its own hole.
        distinct = {points.tobytes(): points for points in map(_points, contours)}
    for points in distinct.values():
        indices = grid.stored_indices_of(points)
        axis = int(np.ptp(indices, axis=0).argmin())
        index = round(indices[0, axis])
        in_plane = np.delete(indices, axis, axis=1)
        planes = np.moveaxis(inside, axis, 0)
        if (
            np.abs(indices[:, axis] - index).max() > TOLERANCE_IN_VOXELS
            or not 0 <= index < len(planes)
            or (in_plane.max(axis=0) < -1).any()
            or (in_plane.min(axis=0) > planes.shape[1:]).any()
        ):
            raise UserError(
                f"{path}: '{name}' has a contour at {points[0].round(1).tolist()}, on no slice of "
                f"its image ({grid}). Export it with the whole series that it was drawn on."
            )
        # A contour within another is a hole.
        planes[index] ^= fill_polygon(in_plane, planes.shape[1:])
    return grid.from_stored(inside)


def _points(contour: Dataset) -> Array:
    """Parses the stored text itself. Over 64 KB it has no type, and pydicom leaves it as bytes."""
    stored = contour.get_item("ContourData").value
    numbers = stored.rstrip(b"\0 ").split(b"\\") if isinstance(stored, bytes) else stored
    return np.array(numbers, float).reshape(-1, 3)
