"""Derives the recipe, which says how and how long a visit trains, from the plan and preset."""

import math

import numpy as np

from locum.imaging.fingerprint import Fingerprint
from locum.imaging.geometry import Array
from locum.imaging.presets import PRESETS, Preset
from locum.networks.architecture import Architecture
from locum.scenario.training import Plan, Recipe, TrainingSettings

MOST_DATA_PER_BATCH = 0.05
PAPER_STEPS = 250 * 250
SMALL_SLICE_CELLS = 128**2
# So that tiny images do not take ever more steps, whose own cost then counts most.
LEAST_WORK_PER_STEP = 0.45e9


def make_recipe(
    plan: Plan,
    architecture: Architecture,
    shape: Array,
    fingerprint: Fingerprint,
    settings: TrainingSettings,
) -> Recipe:
    """`shape` is that of the median image, at the plan's spacing."""
    preset = PRESETS[settings.preset]
    dimensions = plan.dimensions
    patches = float(np.maximum(shape / plan.patch, 1)[plan.network_axes].prod())
    foreground = 0.5
    work = architecture.checked_work(plan)
    if preset.work:
        cells = math.prod(plan.patch) / architecture.voxels_per_cell
        slices = 4 if cells <= SMALL_SLICE_CELLS else 2
        batch_size = 1 if dimensions == 3 else slices
        per_step = max(batch_size * work, LEAST_WORK_PER_STEP)
        steps = max(
            architecture.fewest_steps, int(round(_work(preset, fingerprint) / per_step, -1))
        )
        # Most patches of a large volume are empty, while every whole slice teaches something.
        if patches < 2:
            foreground = 0.25
        elif dimensions == 3:
            foreground = 0.75
    else:
        room = 2 * preset.patch_cells[dimensions - 2] // math.prod(plan.patch)
        share = round(
            MOST_DATA_PER_BATCH * fingerprint.samples * shape.prod() / math.prod(plan.patch)
        )
        batch_size = max(2, min(room, share))
        steps = PAPER_STEPS
    fields = {
        "steps": steps,
        "batch_size": batch_size,
        "optimiser": "muon",
        "learning_rate": preset.learning_rate,
        "weight_decay": preset.weight_decay,
        "foreground": foreground,
        "augment": preset.augment,
        "precision": "auto",
    }
    fields |= architecture.recipe
    given = settings.model_dump(exclude_none=True, exclude={"preset"})
    return Recipe.model_validate(fields | given)


def _work(preset: Preset, fingerprint: Fingerprint) -> float:
    """Returns a visit's budget of multiplications.

    It grows with the root of an image's size, since a larger image has more to learn.
    """
    assert preset.work
    is_volume = int(not fingerprint.is_flat)
    patches = max(
        np.divide(fingerprint.extent, fingerprint.spacing).prod() / preset.patch_cells[is_volume], 1
    )
    return 1e9 * min(preset.work[is_volume] * math.sqrt(patches), preset.most_work)
