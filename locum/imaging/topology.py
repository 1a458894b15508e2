"""A U-Net's patch, strides and kernels, by nnU-Net's rules (Isensee et al., 2021)."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from locum.imaging.context import View
from locum.imaging.geometry import Array
from locum.scenario.training import Plan

SMALLEST_HALVED = 8
FEWEST_STAGES = 3
# Norms, activations and the loss wait for memory, as long as for this many multiplications.
OTHER_WORK_PER_FEATURE = 200

Steps = list[tuple[int, ...]]


class Depth(NamedTuple):
    most: int
    given: int | None = None


def fitted_patch(view: View, most_cells: float, depth: Depth) -> Array:
    """From the median shape, shrink the axis that is longest in millimetres until it fits."""
    smallest = SMALLEST_HALVED * view.cell
    patch = np.where(view.axes, np.maximum(np.rint(view.shape), smallest), 1).astype(int)
    while True:
        rounded = rounded_up(patch, stages_for(patch, view, depth)[0])
        shrinkable = patch > smallest
        if (rounded / view.cell).prod() <= most_cells or not shrinkable.any():
            return rounded
        patch[(patch * view.spacing * shrinkable).argmax()] -= 1


def stages_for(patch: Array, view: View, depth: Depth) -> tuple[Steps, Steps]:
    """Strides and kernels. A coarse axis is left alone until the others have caught up."""
    size, spacing, axes = -(-patch // view.cell), view.spacing * view.cell, view.axes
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


def rounded_up(patch: Array, strides: Sequence[Sequence[int]]) -> Array:
    divisors = np.prod(strides, axis=0)
    return np.asarray(-(-patch // divisors) * divisors)


def with_patch(plan: Plan, patch: tuple[int, ...]) -> Plan:
    """For a method with a patch of its own. The U-Net must still fit, since baselines use it."""
    size, strides = np.array(patch), []
    for stride in plan.strides:
        strides.append(np.where(size % np.multiply(stride, 2) == 0, stride, 1))
        size = size // strides[-1]
    changes = {"patch": patch, "strides": [stride.tolist() for stride in strides]}
    return Plan.model_validate(dict(plan) | changes)


def multiplications(plan: Plan) -> float:
    """Roughly those of a slim U-Net on one patch, with its other work counted in."""
    shrinkage = accumulate(map(math.prod, plan.strides), lambda total, factor: total * factor)
    places = [math.prod(plan.patch) / factor for factor in shrinkage]
    taps = [math.prod(kernel[axis] for axis in plan.network_axes) for kernel in plan.kernels]
    widths, last = plan.features, len(plan.features) - 1
    total = OTHER_WORK_PER_FEATURE * float(np.dot(places, widths))
    total += OTHER_WORK_PER_FEATURE * math.prod(plan.patch) * (len(plan.labels) + 1)
    for stage in range(1, last + 1):
        inputs = widths[stage - 1] + widths[stage] * (1 if stage == last else 2)
        total += places[stage] * taps[stage] * inputs * widths[stage]
    return total
