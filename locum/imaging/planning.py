"""Self-configuration by nnU-Net's rules (Isensee et al., Nature Methods 18, 2021)."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from locum.errors import UserError
from locum.imaging.fingerprint import Fingerprint
from locum.imaging.geometry import Array
from locum.imaging.presets import PRESETS
from locum.scenario.schema import Scenario
from locum.scenario.training import Plan, PlanSettings, Recipe

ANISOTROPY = 3
SMALLEST_HALVED = 8
FEWEST_SLICES_IN_3D = 4
FEWEST_STAGES = 3
MOST_DATA_PER_BATCH = 0.05
MOST_EXTRA_PATCHES = 4
PAPER_STEPS = 250 * 250

Steps = list[tuple[int, ...]]
Topology = Callable[[Array], tuple[Steps, Steps]]


def make_plan(fingerprint: Fingerprint, scenario: Scenario) -> tuple[Plan, Recipe]:
    given, preset = scenario.plan, PRESETS[scenario.training.preset]
    extent = np.array(fingerprint.whole_extent if given.crop is False else fingerprint.extent)
    spacing = _target_spacing(fingerprint)
    axes = _network_axes(fingerprint, given, extent / spacing, spacing)
    kind = int(axes.sum()) - 2
    spacing = _coarsened(spacing, extent, axes, preset.image_voxels[kind])
    if given.spacing:
        spacing = np.array([new or old for new, old in zip(given.spacing, spacing, strict=True)])
    shape = extent / spacing

    depth = given.depth or len(given.features or given.strides or given.kernels or ()) or None
    budget = preset.patch_voxels[kind]
    # A slim network that sees a whole image can tell where it is from the borders.
    most_stages = preset.most_stages - bool(preset.slim and shape[axes].prod() < 1.5 * budget)
    topology = partial(_topology, spacing=spacing, axes=axes, depth=depth, most_stages=most_stages)
    patch = np.array(given.patch or _fitted_patch(shape, spacing, axes, budget, topology))
    strides, kernels = topology(patch)
    width = given.width or preset.width
    widest = max(preset.most_features[kind], width)
    kept = axes | np.array([step is not None for step in given.spacing or (None,) * 3])
    fields: dict[str, Any] = {
        "channels": len(fingerprint.windows),
        "labels": scenario.labels,
        "normalisation": [window or "zscore" for window in fingerprint.windows],
        "crop": True,
        "patch": _rounded_up(patch, given.strides or strides).tolist(),
        "features": [min(width * 2**stage, widest) for stage in range(len(strides))],
        "kernels": kernels,
        "strides": strides,
        "slim": preset.slim,
        "overlap": 0.5,
        "stretch": preset.stretch,
    }
    fields |= given.model_dump(exclude_none=True, exclude={"dimensions", "width", "depth"})
    fields["spacing"] = [
        float(f"{s:.5g}") if k else None for s, k in zip(spacing, kept, strict=True)
    ]
    plan = Plan(**fields)
    _check_overrides(plan, int(axes.sum()))
    return plan, _recipe(plan, shape, fingerprint.samples, scenario)


def _target_spacing(fingerprint: Fingerprint) -> Array:
    spacing = np.array(fingerprint.spacing)
    shape = np.array(fingerprint.whole_extent) / spacing
    coarse = int(spacing.argmax())
    others, other_sizes = np.delete(spacing, coarse), np.delete(shape, coarse)
    if spacing[coarse] > ANISOTROPY * others.max() and shape[coarse] * ANISOTROPY < min(
        other_sizes
    ):
        spacing[coarse] = max(fingerprint.fine_spacing[coarse], others.max())
    return spacing


def _network_axes(
    fingerprint: Fingerprint, given: PlanSettings, shape: Array, spacing: Array
) -> Array:
    """Which axes the network sees: all three, or the two of a slice."""
    if given.patch:
        if given.patch.count(1) > 1:
            raise UserError(f"plan.patch: {list(given.patch)} is a line. Give two sizes over 1.")
        return np.array(given.patch) > 1
    thin = fingerprint.is_flat or shape.min() < FEWEST_SLICES_IN_3D
    if given.dimensions == 3 or not (thin or given.dimensions == 2):
        return np.ones(3, bool)
    return np.asarray(np.arange(3) != (shape.argmin() if thin else spacing.argmax()))


def _coarsened(spacing: Array, extent: Array, axes: Array, most_voxels: float) -> Array:
    """The finest axes grow first, so that a low resolution is also a more even one."""
    while np.prod((extent / spacing)[axes]) > most_voxels:
        spacing = np.where(axes, np.maximum(spacing, spacing[axes].min() * 1.01), spacing)
    return spacing


def _fitted_patch(
    shape: Array, spacing: Array, axes: Array, budget: int, topology: Topology
) -> Array:
    """From the median shape, shrink the axis that is longest in millimetres until it fits."""
    patch = np.where(axes, np.maximum(np.rint(shape), SMALLEST_HALVED), 1).astype(int)
    while True:
        strides, _ = topology(patch)
        rounded = _rounded_up(patch, strides)
        shrinkable = patch > SMALLEST_HALVED
        if rounded.prod() <= budget or not shrinkable.any():
            return rounded
        patch[(patch * spacing * shrinkable).argmax()] -= 1


def _topology(
    patch: Array, spacing: Array, axes: Array, depth: int | None, most_stages: int
) -> tuple[Steps, Steps]:
    """Strides and kernels. A coarse axis is left alone until the others have caught up."""
    size, spacing = patch.copy(), spacing.copy()
    strides: Steps = [(1, 1, 1)]
    kernels: Steps = []
    wide = np.zeros(3, bool)
    while True:
        wide |= axes & (spacing < 2 * spacing[axes].min())
        kernels.append(tuple(np.where(wide, 3, 1).tolist()))
        halved = axes & (size >= SMALLEST_HALVED)
        if halved.any():
            halved &= spacing < 2 * spacing[halved].min()
        # A single long axis is halved on its own only while it is much the longest.
        exhausted = not halved.any() or (halved.sum() == 1 and size[halved] < 12)
        if len(strides) == (depth or most_stages) or (
            exhausted and not depth and len(strides) >= FEWEST_STAGES
        ):
            kernels[-1] = tuple(np.where(axes, 3, 1).tolist())
            return strides, kernels
        stride = np.where(halved & ~exhausted, 2, 1)
        strides.append(tuple(stride.tolist()))
        size, spacing = -(-size // stride), spacing * stride


def _rounded_up(patch: Array, strides: Sequence[Sequence[int]]) -> Array:
    divisors = np.prod(strides, axis=0)
    return np.asarray(-(-patch // divisors) * divisors)


def _check_overrides(plan: Plan, dimensions: int) -> None:
    if len(plan.normalisation) != plan.channels:
        cause = f"normalisation needs one entry for each of {plan.channels} channels"
    elif not len(plan.features) == len(plan.kernels) == len(plan.strides) >= FEWEST_STAGES:
        cause = "depth, features, kernels and strides need the same number of stages, at least 3"
    elif plan.strides[0] != (1, 1, 1) or any(size % 2 == 0 for k in plan.kernels for size in k):
        cause = "kernels must be odd, and the first stride [1, 1, 1]"
    elif any(size % step for size, step in zip(plan.patch, plan.divisors, strict=True)):
        cause = f"patch {list(plan.patch)} must be a multiple of {list(plan.divisors)}"
    elif len(plan.network_axes) != dimensions or plan.patch == plan.divisors:
        cause = f"patch {list(plan.patch)} is too small for its strides"
    else:
        return
    raise UserError(f"plan: {cause}. Correct the override, or leave it out.")


def _recipe(plan: Plan, shape: Array, samples: int, scenario: Scenario) -> Recipe:
    preset = PRESETS[scenario.training.preset]
    if preset.patches:
        windows = float(np.maximum(shape / plan.patch, 1).prod())
        # A patch that shows most of its image shows every label, and needs no second one.
        batch_size = 1 if windows < 2 else 2
        patches = preset.patches * min(windows**0.5, MOST_EXTRA_PATCHES)
        steps = int(round(patches / batch_size, -1))
    else:
        patch_voxels = math.prod(plan.patch)
        room = 2 * preset.patch_voxels[len(plan.network_axes) - 2] // patch_voxels
        share = round(MOST_DATA_PER_BATCH * samples * shape.prod() / patch_voxels)
        batch_size, steps = max(2, min(room, share)), PAPER_STEPS
    fields = {
        "steps": steps,
        "batch_size": batch_size,
        "optimiser": "muon",
        "learning_rate": preset.learning_rate,
        "weight_decay": preset.weight_decay,
        "foreground": 0.5,
        "augment": preset.augment,
        "precision": "auto",
    }
    given = scenario.training.model_dump(exclude_none=True, exclude={"preset"})
    return Recipe.model_validate(fields | given)
