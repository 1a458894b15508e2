"""A U-Net's patch, strides and kernels, by nnU-Net's rules (Isensee et al., 2021)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from locum.imaging.context import NEARLY_WHOLE, View
from locum.imaging.geometry import Array
from locum.imaging.presets import Preset
from locum.scenario.training import divisors_of

SMALLEST_HALVED = 8
FEWEST_STAGES = 3
MOST_PADDING = 1.15

Steps = list[tuple[int, ...]]


class Topology(NamedTuple):
    patch: Array
    strides: Steps
    kernels: Steps

    def widths(self, first: int, widest: int) -> list[int]:
        """Returns each stage's number of features, which doubles up to `widest`."""
        return [min(first * 2**stage, widest) for stage in range(len(self.strides))]


class Depth(NamedTuple):
    """The most stages that may be planned, and the number that the user gave, if any."""

    most: int
    given: int | None = None


def planned_topology(
    view: View, preset: Preset, patch: Array | None, stages: int | None
) -> Topology:
    """Plans a topology. `patch` and `stages` are the user's choices, or None to plan them too."""
    depth = Depth(_most_stages(view, preset), stages)
    room: float = preset.patch_cells[view.dimensions - 2]
    if view.has_cells:  # A patch that is much larger than the image would be mostly padding.
        room = min(room, MOST_PADDING * view.cells)

    def rounded(sizes: Array) -> Array:
        strides, _ = stages_for(sizes, view, depth)
        return rounded_up(sizes, divisors_of(strides))

    if patch is None:
        patch = fitted_patch(view, room, rounded)
    return Topology(patch, *stages_for(patch, view, depth))


def fitted_patch(view: View, most_cells: float, rounded: Callable[[Array], Array]) -> Array:
    """Starts from the median shape, and shrinks the longest axis in mm until the patch fits."""
    smallest = SMALLEST_HALVED * view.cell
    patch = np.where(view.axes, np.maximum(np.rint(view.shape), smallest), 1).astype(int)
    while True:
        shrinkable = patch > smallest
        if (rounded(patch) / view.cell).prod() <= most_cells or not shrinkable.any():
            return rounded(patch)
        patch[(patch * view.spacing * shrinkable).argmax()] -= 1


def stages_for(patch: Array, view: View, depth: Depth) -> tuple[Steps, Steps]:
    """Returns strides and kernels. A coarse axis is left alone until the others have caught up."""
    size = -(-patch // view.cell)
    spacing = view.spacing * view.cell
    axes = view.axes
    strides: Steps = [tuple(view.cell.tolist())]
    kernels: Steps = []
    wide = view.cell > 1
    while True:
        wide |= axes & (spacing < 2 * spacing[axes].min())
        kernels.append(tuple(np.where(wide, 3, 1).tolist()))
        halved = axes & (size >= SMALLEST_HALVED)
        if halved.any():
            halved &= spacing < 2 * spacing[halved].min()
        # A single long axis is halved on its own only while it is much the longest.
        exhausted = not halved.any() or (halved.sum() == 1 and size[halved] < 12)
        if len(strides) == (depth.given or depth.most) or (
            exhausted and not depth.given and len(strides) >= FEWEST_STAGES
        ):
            kernels[-1] = tuple(np.where(axes, 3, 1).tolist())
            return strides, kernels
        stride = np.where(halved & ~exhausted, 2, 1)
        strides.append(tuple(stride.tolist()))
        size, spacing = -(-size // stride), spacing * stride


def rounded_up(patch: Array, divisors: Sequence[int] | Array) -> Array:
    return np.asarray(-(-patch // divisors) * divisors)


def _most_stages(view: View, preset: Preset) -> int:
    """A slice in cells gets every stage, so that its deepest features see all of it."""
    if not preset.slim or (view.dimensions == 2 and view.has_cells):
        return preset.most_stages
    # A slim network that sees a whole image can tell where it is from the borders.
    is_whole = view.axes.all() and view.cells <= NEARLY_WHOLE * preset.patch_cells[1]
    if is_whole and not view.has_cells:
        return preset.most_stages - 2
    return preset.most_stages - 1
