"""One slice of a case with both its masks, for the report. It carries no name and no header."""

import io
import math

import numpy as np
from PIL import Image

from locum.imaging.coding import Coding
from locum.imaging.geometry import Array, bounding_box
from locum.imaging.preprocessing import Prepared, prepare_mask
from locum.protocol import PREVIEW_SIDE
from locum.scenario.training import Plan

SMALLEST_SIDE = 96


def preview(prepared: Prepared, truth: Array, mask: Array, plan: Plan) -> bytes:
    """Returns a PNG whose three channels are the image, the true labels and the predicted ones."""
    image = prepared.image[len(prepared.image) // 2]
    truth = Coding.of(plan).flattened(prepare_mask(truth, prepared))
    mask = Coding.of(plan).flattened(prepare_mask(mask, prepared))
    axis = plan.flat_axis
    if axis is None:
        axis = int(np.argmax([spacing or 0 for spacing in plan.spacing]))
    planes = np.moveaxis(truth, axis, 0)
    index = max(range(len(planes)), key=lambda position: _richness(planes[position]))
    grey = image.take(index, axis).astype(np.float32)
    truth = truth.take(index, axis)
    mask = mask.take(index, axis)
    low, high = np.percentile(grey, [1, 99.5])
    grey = (255 * (grey - low) / (high - low or 1)).clip(0, 255)
    picture = np.stack([grey, truth, mask], axis=-1).astype(np.uint8)[_square_around(truth)]
    step = math.ceil(max(picture.shape) / PREVIEW_SIDE)
    file = io.BytesIO()
    # The head is at the top of a slice that is not axial.
    row_step = -step if axis else step
    Image.fromarray(picture[::row_step, ::step]).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _richness(plane: Array) -> tuple[int, int]:
    """Ranks a slice by its number of labels, and then by its number of labelled pixels."""
    labelled = plane[plane > 0]
    return len(set(labelled.tolist())), len(labelled)


def _square_around(truth: Array) -> tuple[slice, ...]:
    """Returns a square with the labels and their surroundings, as far as the slice reaches."""
    _, *box = bounding_box(truth[None] > 0) or [slice(0, size) for size in (1, *truth.shape)]
    side = max(SMALLEST_SIDE, 3 * max(part.stop - part.start for part in box) // 2)
    starts = (
        max(0, min((part.start + part.stop - side) // 2, size - side))
        for part, size in zip(box, truth.shape, strict=True)
    )
    return tuple(slice(start, start + side) for start in starts)
