"""Voxel grids in physical space, and lossless turns between their orientations."""

from dataclasses import dataclass
from itertools import permutations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Box = tuple[slice, ...]

# A quarter of a voxel is more than the rounding error of headers, and less than any real shift.
TOLERANCE_IN_VOXELS = 0.25


@dataclass(frozen=True, eq=False)
class Grid:
    """A voxel grid. `affine` maps an index (slice, row, column, 1) to DICOM's LPS millimetres."""

    shape: tuple[int, ...]
    affine: Array
    planes: Array | None = None
    """Where a series' own slices lie, as slice indices, if their spacing changes along it."""

    @classmethod
    def of(cls, shape: tuple[int, ...], *, steps: Array, origin: Array) -> "Grid":
        """`steps` has one column for each of column, row and slice, as file headers do."""
        affine = np.eye(4)
        affine[:3, :3], affine[:3, 3] = steps[:, ::-1], origin
        return cls(tuple(shape), affine)

    @property
    def steps(self) -> Array:
        return self.affine[:3, 2::-1]

    @property
    def origin(self) -> Array:
        return self.affine[:3, 3]

    @property
    def spacing(self) -> tuple[float, ...]:
        """The voxel size in mm, rounded so that headers in single and double precision agree."""
        return tuple(float(f"{step:.5g}") for step in np.linalg.norm(self.affine[:3, :3], axis=0))

    def indices_of(self, points: Array) -> Array:
        """Returns the continuous array index of each physical point. Both have a row per point."""
        return np.linalg.solve(self.affine[:3, :3], (points - self.origin).T).T

    @property
    def tilt(self) -> float:
        """The angle in degrees by which a tilted gantry has sheared the grid."""
        normal = np.cross(*self.steps.T[:2])
        step = self.steps[:, 2]
        cosine = abs(normal @ step) / np.linalg.norm(normal) / np.linalg.norm(step)
        return float(np.degrees(np.arccos(min(cosine, 1))))

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The shape of the series' own slices."""
        return self.shape if self.planes is None else (len(self.planes), *self.shape[1:])

    def stored_indices_of(self, points: Array) -> Array:
        """As `indices_of`, but counts the series' own slices."""
        indices = self.indices_of(points)
        if self.planes is not None:
            beyond = indices[:, 0] - indices[:, 0].clip(0, self.planes[-1])
            indices[:, 0] = self._among_planes(indices[:, 0]) + beyond
        return indices

    def interpolated(self, layers: Array) -> Array:
        """Takes an image's layers from the series' own slices to this grid."""
        if self.planes is None:
            return layers
        even = np.empty((len(layers), *self.shape), np.float32)
        for index, place in enumerate(self._among_planes(np.arange(self.shape[0]))):
            below = min(int(place), len(self.planes) - 2)
            share = place - below
            even[:, index] = (1 - share) * layers[:, below] + share * layers[:, below + 1]
        return even

    def from_stored(self, mask: Array) -> Array:
        if self.planes is None:
            return mask
        return np.asarray(mask[np.rint(self._among_planes(np.arange(self.shape[0]))).astype(int)])

    def to_stored(self, mask: Array) -> Array:
        return mask if self.planes is None else mask[np.rint(self.planes).astype(int)]

    def _among_planes(self, slices: Array) -> Array:
        assert self.planes is not None
        return np.asarray(np.interp(slices, self.planes, np.arange(len(self.planes))))

    def __str__(self) -> str:
        nearest = [(np.abs(step).argmax(), step) for step in self.steps.T]
        axes = "".join(("LPS" if step[axis] > 0 else "RAI")[axis] for axis, step in nearest)
        size = "x".join(map(str, self.shape[::-1]))
        spacing = "x".join(f"{step:g}" for step in self.spacing[::-1])
        origin = ", ".join(f"{value:.1f}" for value in self.origin)
        return f"{size} voxels of {spacing} mm, {axes}, origin ({origin})"


@dataclass(frozen=True)
class Reorientation:
    """Reorders an array's last three axes, then reverses some. No voxel is interpolated."""

    order: tuple[int, ...]
    reversed: tuple[int, ...]

    @classmethod
    def nearest(cls, directions: Array) -> "Reorientation":
        """The turn that best aligns the columns of `directions` with the rows."""
        unit = directions / np.linalg.norm(directions, axis=0)

        def fit(order: tuple[int, ...]) -> tuple[float, ...]:
            turned = unit[:, order] * np.sign(unit[:, order].diagonal())
            # At exactly 45 degrees the directions break the tie, and not the order in the file.
            return tuple(np.round([turned.trace(), *turned.flat], 4))

        order = max(permutations(range(3)), key=fit)
        return cls(order, tuple(axis for axis in range(3) if unit[axis, order[axis]] < 0))

    @classmethod
    def to_standard(cls, grid: Grid) -> "Reorientation":
        """The turn after which z, y and x run towards superior, posterior and left."""
        return cls.nearest(grid.affine[2::-1, :3])

    def apply(self, array: Array) -> Array:
        turned = np.moveaxis(array, [axis - 3 for axis in self.order], [-3, -2, -1])
        return np.flip(turned, tuple(axis - 3 for axis in self.reversed))

    def undo(self, array: Array) -> Array:
        flipped = np.flip(array, tuple(axis - 3 for axis in self.reversed))
        return np.moveaxis(flipped, [-3, -2, -1], [axis - 3 for axis in self.order])

    def grid(self, grid: Grid) -> Grid:
        shape = tuple(grid.shape[axis] for axis in self.order)
        affine = grid.affine[:, [*self.order, 3]]
        for axis in self.reversed:
            affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
            affine[:, axis] *= -1
        return Grid(shape, affine)


def moved_onto(target: Grid, array: Array, source: Grid, *, cropped: bool = False) -> Array | None:
    """Returns `array` on the grid `target`, or None if their voxels coincide in no orientation.

    A `cropped` array may cover only a part of `target`; the rest is zero.
    """
    if source.shape == target.shape and np.array_equal(source.affine, target.affine):
        return array
    turn = Reorientation.nearest(np.linalg.solve(target.affine[:3, :3], source.affine[:3, :3]))
    turned = turn.grid(source)
    corners = np.array(list(product(*((0, size - 1) for size in turned.shape))))
    offsets = target.indices_of(corners @ turned.affine[:3, :3].T + turned.origin) - corners
    start = np.rint(offsets[0]).astype(int)
    stop = start + turned.shape
    if np.abs(offsets - start).max() > TOLERANCE_IN_VOXELS:
        return None
    if not start.any() and turned.shape == target.shape:
        return turn.apply(array)
    if not cropped or (start < 0).any() or (stop > target.shape).any():
        return None
    padding = [(0, 0)] * (array.ndim - 3) + list(zip(start, target.shape - stop, strict=True))
    return np.pad(turn.apply(array), padding)


def bounding_box(inside: Array, *, margin: int = 0) -> Box | None:
    plane = np.asarray(inside.any(axis=0))
    profiles = [inside.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)]
    if not profiles[0].any():
        return None
    return tuple(
        slice(max(int(hits[0]) - margin, 0), min(int(hits[-1]) + 1 + margin, size))
        for hits, size in zip(map(np.flatnonzero, profiles), inside.shape, strict=True)
    )


def shape_of(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)
