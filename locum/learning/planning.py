"""Self-configuration: from a site's fingerprint to the plan and the recipe."""

from dataclasses import replace
from typing import Any

import numpy as np

from locum.imaging.context import (
    ANISOTROPY,
    MOST_PATCHES,
    View,
    thick_axis,
    with_context,
)
from locum.imaging.fingerprint import Fingerprint
from locum.imaging.geometry import Array
from locum.imaging.presets import PRESETS, Preset
from locum.learning.recipes import make_recipe
from locum.networks.architecture import Architecture
from locum.networks.registry import chosen_architecture
from locum.scenario.schema import Scenario
from locum.scenario.training import Normalisation, Plan, PlanSettings, Recipe, Window
from locum.support.errors import UserError

FEWEST_SLICES_IN_3D = 4
# In Hounsfield units.
SOFT_TISSUE = (-200, 300)
MUSCLE = 40
CT_RANGE = (-900, 2000)
FINE_CONTRAST, COARSE_CONTRAST = 50, 100


def make_plan(fingerprint: Fingerprint, scenario: Scenario) -> tuple[Plan, Recipe]:
    given, preset = scenario.plan, PRESETS[scenario.training.preset]
    architecture = chosen_architecture(scenario)
    view = _view(fingerprint, given, preset, architecture)
    given_patch = np.array(given.patch) if given.patch else None
    architecture, patch = architecture.fitted(view, preset, given_patch)
    most_cells = preset.patch_cells[view.dimensions - 2]
    is_vast = preset.slim and view.cells > MOST_PATCHES[3] * most_cells / 2
    fields: dict[str, Any] = {
        "channels": len(fingerprint.windows),
        "labels": scenario.labels,
        "overlapping": scenario.overlapping,
        "normalisation": _normalisation(fingerprint, preset),
        "crop": True,
        "patch": patch.tolist(),
        "network": architecture.described_as(scenario.network.name),
        "divisors": architecture.divisors(view.axes),
        "overlap": 0.25 if is_vast else 0.5,
        "stretch": preset.stretch,
        "prune": True,
    }
    fields |= given.model_dump(exclude_none=True, include=set(fields))
    is_fixed = view.axes | np.array([step is not None for step in given.spacing or (None,) * 3])
    fields["spacing"] = [
        float(f"{step:.5g}") if fixed else None
        for step, fixed in zip(view.spacing, is_fixed, strict=True)
    ]
    plan = Plan(**fields, reasons=(*view.reasons, _coverage(fields["patch"], view)))
    _check_overrides(plan, view.dimensions)
    return plan, make_recipe(plan, architecture, view.shape, fingerprint, scenario.training)


def _view(
    fingerprint: Fingerprint, given: PlanSettings, preset: Preset, architecture: Architecture
) -> View:
    """Chooses the spacing, and whether the network sees slices or volumes."""
    extent = np.array(fingerprint.whole_extent if given.crop is False else fingerprint.extent)
    native = np.array(fingerprint.spacing) if preset.slim else _nnunet_spacing(fingerprint)
    wanted = given.spacing or (None,) * 3
    spacing = np.array([new or old for new, old in zip(wanted, native, strict=True)])
    view = View(extent, spacing, axes=np.ones(3, bool), cell=np.ones(3, int))
    view = replace(view, may_have_cells=architecture.takes_cells)
    thickness = np.array(fingerprint.thickness) if fingerprint.thickness else None
    is_free = preset.slim and not (given.patch or architecture.has_fixed_geometry)
    shape = extent / native
    cells_in_3d = preset.patch_cells[1]
    may_coarsen = not given.spacing
    if given.patch:
        if given.patch.count(1) > 1:
            raise UserError(f"plan.patch: {list(given.patch)} is a line. Give two sizes over 1.")
        view = replace(view, axes=np.array(given.patch) > 1)
    elif given.dimensions == 3:
        pass
    elif fingerprint.is_flat or shape.min() < FEWEST_SLICES_IN_3D:
        view = _sliced(view, int(shape.argmin()))
        view = view.because(f"It is 2D, since the images have under {FEWEST_SLICES_IN_3D} slices.")
    elif given.dimensions == 2:
        view = _sliced(view, int(native.argmax()))
    elif is_free:
        axis = thick_axis(view, thickness, cells_in_3d, may_coarsen=may_coarsen)
        if axis is None:
            reason = f"It is 3D, since no axis stays {ANISOTROPY} times coarser."
        else:
            ratio = spacing[axis] / np.delete(spacing, axis).max()
            view = _sliced(view, axis)
            reason = f"It is 2D, since slices are {ratio:.1f} times as thick as a pixel."
        view = view.because(reason)
    if not is_free:
        return view
    cells = preset.patch_cells[view.dimensions - 2]
    return with_context(view, thickness, cells, may_coarsen=may_coarsen)


def _sliced(view: View, axis: int) -> View:
    return replace(view, axes=np.arange(3) != axis)


def _nnunet_spacing(fingerprint: Fingerprint) -> Array:
    """Returns the median spacing, made finer along an axis of few, thick slices."""
    spacing = np.array(fingerprint.spacing)
    shape = np.array(fingerprint.whole_extent) / spacing
    coarse = int(spacing.argmax())
    finer = np.delete(spacing, coarse).max()
    fewest = np.delete(shape, coarse).min()
    if spacing[coarse] > ANISOTROPY * finer and shape[coarse] * ANISOTROPY < fewest:
        spacing[coarse] = max(fingerprint.fine_spacing[coarse], finer)
    return spacing


def _normalisation(fingerprint: Fingerprint, preset: Preset) -> list[Normalisation]:
    """Chooses each channel's normalisation. A slim preset replaces nnU-Net's window for CT.

    That window leaves soft tissue no contrast if another label is bone or lung.
    """
    schemes: list[Normalisation] = []
    for channel, window in enumerate(fingerprint.windows):
        if window and preset.slim:
            densities = fingerprint.densities[channel] if fingerprint.densities else ()
            densities = densities or (MUSCLE,)
            soft = [density for density in densities if SOFT_TISSUE[0] < density < SOFT_TISSUE[1]]
            window = Window(
                low=min(window.low, CT_RANGE[0]),
                high=max(window.high, CT_RANGE[1]),
                mean=round(np.median(soft or densities)),
                deviation=FINE_CONTRAST if soft else COARSE_CONTRAST,
                compress=True,
            )
        schemes.append(fingerprint.schemes.get(channel) or window or "zscore")
    return schemes


def _coverage(patch: list[int], view: View) -> str:
    shares = np.minimum(patch / view.shape, 1)[view.axes]
    whole = "slice" if len(shares) == 2 else "volume"
    if shares.min() > 0.9:
        return f"A patch shows a whole {whole}."
    sides = " x ".join(f"{share:.0%}" for share in shares)
    return f"A patch shows {sides} of a {whole}'s sides."


def _check_overrides(plan: Plan, dimensions: int) -> None:
    if len(plan.normalisation) != plan.channels:
        cause = f"normalisation needs one entry for each of {plan.channels} channels"
    elif any(size % step for size, step in zip(plan.patch, plan.divisors, strict=True)):
        cause = f"patch {list(plan.patch)} must be a multiple of {list(plan.divisors)}"
    elif plan.dimensions != dimensions or plan.patch == plan.divisors:
        cause = f"patch {list(plan.patch)} is too small for its strides"
    else:
        return
    raise UserError(f"plan: {cause}. Correct the override, or leave it out.")
