"""Lets a small network see much of an image, through slices, cells and a coarser spacing.

A *cell* is a block of 2 voxels along some axes. The network takes it in as one position, and
still labels each of its voxels. So cells cost little detail, and a coarser spacing costs more.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from locum.imaging.geometry import Array

ANISOTROPY = 3
# The least thickness, in voxels, that the thinnest label must keep.
THICK_ENOUGH_FOR_CELLS = 6
THICK_ENOUGH_TO_LOSE_NOTHING = 10
THICK_ENOUGH_TO_FIND = 4
# A later site's pictures may be far smaller. Only an image over MOST_PATCHES is coarsened more.
MOST_COARSENING = 4
# In an image of more patches than this, a patch shows too little of where it lies.
MOST_PATCHES = {2: 9, 3: 27}
# The number of cells in which a short visit can afford to see a whole slice.
CELLS_PER_SLICE = 96**2
# A patch shows enough of an image that is only this much larger.
NEARLY_WHOLE = 1.5


@dataclass(frozen=True)
class View:
    """How the network looks at the median image. Arrays are by axis: z, y, x."""

    extent: Array
    spacing: Array
    axes: Array
    """Whether the network sees each axis: all three, or the two of a slice."""
    cell: Array
    may_have_cells: bool = True
    reasons: tuple[str, ...] = ()

    @property
    def dimensions(self) -> int:
        return int(self.axes.sum())

    @property
    def has_cells(self) -> bool:
        return bool((self.cell > 1).any())

    @property
    def shape(self) -> Array:
        return np.asarray(self.extent / self.spacing)

    @property
    def cells(self) -> float:
        return float(np.prod((self.shape / self.cell)[self.axes]))

    def because(self, reason: str) -> "View":
        return replace(self, reasons=(*self.reasons, reason))


def thick_axis(
    view: View, thickness: Array | None, patch_cells: int, *, may_coarsen: bool
) -> int | None:
    """Returns the axis to slice along, or None if no axis stays thick at the spacing for 3D."""
    spacing = with_context(view, thickness, patch_cells, may_coarsen=may_coarsen).spacing
    axis = int(spacing.argmax())
    return axis if spacing[axis] >= ANISOTROPY * np.delete(spacing, axis).max() else None


def with_context(
    view: View, thickness: Array | None, patch_cells: int, *, may_coarsen: bool
) -> View:
    """Adds cells and coarsens the spacing so that a patch sees more, and records the reasons.

    `thickness` is that of the thinnest label along each axis in mm, or None if it is not known.
    """
    original = view
    dimensions = view.dimensions
    whole = patch_cells if dimensions == 3 else CELLS_PER_SLICE
    thinnest = np.inf if thickness is None else thickness[view.axes].min()
    if view.cells > NEARLY_WHOLE * whole:
        if thickness is not None:
            finest = view.spacing[view.axes].min()
            coarsest = min(thinnest / THICK_ENOUGH_TO_LOSE_NOTHING, MOST_COARSENING * finest)
            if not may_coarsen:
                coarsest = 0
            view = _shrunk(view, whole, coarsest, thickness / THICK_ENOUGH_FOR_CELLS)
        elif dimensions == 2:  # In a slice, cells cost even a thin label little.
            view = _shrunk(view, whole, coarsest=0, coarsest_in_cells=np.full(3, np.inf))
    most_cells = MOST_PATCHES[dimensions] * patch_cells
    if view.cells > most_cells:
        coarsest = thinnest / THICK_ENOUGH_TO_FIND if may_coarsen else 0
        view = _shrunk(view, most_cells, coarsest, coarsest_in_cells=np.full(3, np.inf))
    return _explained(view, original, thickness, whole if may_coarsen else math.inf)


def _shrunk(view: View, most_cells: float, coarsest: float, coarsest_in_cells: Array) -> View:
    """Shrinks a view towards `most_cells`: by cells, then by coarsening the finest axes first."""
    while True:
        finest = view.spacing[view.axes].min()
        halved = view.axes & (view.spacing <= coarsest_in_cells) & (view.spacing < 2 * finest)
        is_square = view.dimensions == 3 or halved.sum() == 2  # Cells in 2D must be square.
        if view.may_have_cells and is_square:
            view = replace(view, cell=np.where(halved, 2, 1))
        if view.cells <= most_cells or finest * 1.01 > coarsest:
            return view
        grown = np.maximum(view.spacing, finest * 1.01)
        view = replace(view, spacing=np.where(view.axes, grown, view.spacing))


def _explained(view: View, original: View, thickness: Array | None, whole: float) -> View:
    if thickness is None:
        limit = "a label that is rare or yet to come may be thin"
    else:
        voxels = (thickness / view.spacing)[view.axes].min()
        limit = f"the thinnest label is {voxels:.1f} voxels thick"
        if voxels > THICK_ENOUGH_TO_LOSE_NOTHING * 1.05:
            limit = "other sites' images may be smaller"
    is_coarser = (view.spacing > original.spacing).any()
    if is_coarser:
        view = view.because("The spacing is coarser than the scans', so that a patch sees more.")
    if view.has_cells:
        cell = " x ".join(map(str, view.cell[view.axes]))
        view = view.because(f"It works on cells of {cell} voxels, which buys context cheaply.")
    if view.cells > NEARLY_WHOLE * whole:
        kept = "It is no coarser" if is_coarser else "It keeps the scans' spacing"
        return view.because(f"{kept}, since {limit}.")
    return view
