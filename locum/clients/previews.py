"""One slice of a case with both its masks, for the report. It carries no name and no header."""

import io

import numpy as np
from PIL import Image

from locum.imaging.geometry import Array, bounding_box
from locum.imaging.preprocessing import Prepared, prepare_mask
from locum.protocol import PREVIEW_SIDE
from locum.scenario.training import Plan

NARROWEST = 96


def preview(prepared: Prepared, truth: Array, mask: Array, plan: Plan) -> bytes:
    """A PNG whose three channels are the image, the true labels and the predicted ones."""
    image = prepared.image[len(prepared.image) // 2]
    truth, mask = (prepare_mask(it, prepared) for it in (truth, mask))
    axis = (
        int(np.argmax([it or 0 for it in plan.spacing]))
        if plan.flat_axis is None
        else plan.flat_axis
    )
    planes = np.moveaxis(truth, axis, 0)
    index = max(range(len(planes)), key=lambda it: _richness(planes[it]))
    grey, truth, mask = (it.take(index, axis) for it in (image, truth, mask))
    low, high = np.percentile(grey := grey.astype(np.float32), [1, 99.5])
    grey = (255 * (grey - low) / (high - low or 1)).clip(0, 255)
    picture = np.stack([grey, truth, mask], axis=-1).astype(np.uint8)[_around(truth)]
    step = -(-max(picture.shape) // PREVIEW_SIDE)
    file = io.BytesIO()
    # The head is at the top of a slice that is not axial.
    Image.fromarray(picture[:: -step if axis else step, ::step]).save(file, "PNG", compress_level=1)
    return file.getvalue()


def _richness(plane: Array) -> tuple[int, int]:
    labelled = plane[plane > 0]
    return len(set(labelled.tolist())), len(labelled)


def _around(truth: Array) -> tuple[slice, ...]:
    """A square with the labels and their surroundings, as far as the slice reaches."""
    _, *box = bounding_box(truth[None] > 0) or [slice(0, size) for size in (1, *truth.shape)]
    side = max(NARROWEST, 3 * max(part.stop - part.start for part in box) // 2)
    starts = (
        max(0, min((part.start + part.stop - side) // 2, size - side))
        for part, size in zip(box, truth.shape, strict=True)
    )
    return tuple(slice(start, start + side) for start in starts)
