"""Turns an image into the network's input, and its output into a mask on the image's grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from locum.imaging.coding import Coding
from locum.imaging.geometry import Array, Box, bounding_box, shape_of
from locum.imaging.resampling import resample, resample_labels, scaled_box
from locum.imaging.scan import MOST_VALUES
from locum.scenario.training import Normalisation, Plan, Window

AIR_BELOW_HU = -500
CT_MARGIN = 2
COMPRESSED_GAIN = 0.6
LARGEST_VALUE = 60_000
"""About the most that half precision holds."""
# Protocols differ by less than this. Metres taken for millimetres differ by far more.
MOST_SPACING_RATIO = 50


@dataclass(frozen=True)
class Prepared:
    """A preprocessed image, and where it lies in the original."""

    image: Array
    """The cropped, resampled and normalised voxels, in half precision for cache and `predict`."""
    box: Box
    """The part of the original that it covers."""
    original_shape: tuple[int, ...]


def misfit(shape: Sequence[int], spacing: Sequence[float], plan: Plan) -> str | None:
    """Returns why an image does not fit the plan and the remedy, or None if it fits."""
    if plan.flat_axis is None and 1 in shape:
        return "is 2D, and the model is 3D. Give volumes, or train with plan.dimensions: 2."
    ratios = [old / new for old, new in zip(spacing, plan.spacing, strict=True) if new]
    voxels = math.prod(resampled_shape(shape, spacing, plan.spacing))
    if voxels > MOST_VALUES or any(max(ratio, 1 / ratio) > MOST_SPACING_RATIO for ratio in ratios):
        return (
            f"has a spacing of {list(spacing)} mm, too far from the plan's {list(plan.spacing)}. "
            "Correct the units in its header."
        )
    return None


def kept_box(image: Array, plan: Plan) -> Box:
    is_ct = [isinstance(scheme, Window) for scheme in plan.normalisation]
    return body_box(image, is_ct) if plan.crop else _whole(image)


def prepare(image: Array, spacing: Sequence[float], plan: Plan, box: Box | None = None) -> Prepared:
    """`box` is the image's `kept_box`, if that is known already."""
    box = box or kept_box(image, plan)
    shape = resampled_shape(shape_of(box), spacing, plan.spacing)
    prepared = np.empty((len(image), *shape), np.float16)
    for channel, scheme, target in zip(image, plan.normalisation, prepared, strict=True):
        values = resample(channel[box], shape)
        _normalise(values, scheme)
        target[:] = values.clip(-LARGEST_VALUE, LARGEST_VALUE, out=values)
    return Prepared(prepared, box, image.shape[1:])


def _normalise(values: Array, scheme: Normalisation) -> None:
    if isinstance(scheme, Window):
        values.clip(scheme.low, scheme.high, out=values)
        values -= scheme.mean
        values /= scheme.deviation
        if scheme.compress:
            np.arcsinh(values, out=values)
            values *= COMPRESSED_GAIN
    elif scheme == "zscore":
        values -= np.float32(values.mean(dtype=np.float64))
        squares = sum(float(np.square(plane, dtype=np.float64).sum()) for plane in values)
        values /= (squares / values.size) ** 0.5 or 1.0
    elif scheme == "unit_range":
        values -= values.min()
        values /= values.max() or 1.0
    elif scheme == "byte_range":
        values /= 255


def prepare_mask(mask: Array, prepared: Prepared) -> Array:
    return resample_labels(mask[prepared.box], prepared.image.shape[1:])


def restore(scores: Array, prepared: Prepared, coding: Coding) -> Array:
    """Gives each voxel of the original grid the label with the highest interpolated score.

    Where labels overlap, it gets every label whose score is above the background's.
    """
    mask = coding.blank(prepared.original_shape)
    coarse, fine = scores.shape[1:], shape_of(prepared.box)
    best = np.zeros(fine, np.float32)
    for label in range(1, len(scores)):
        lead = scores[label] - scores[0]
        # Between voxels at which a label trails the background, it trails too.
        if box := bounding_box(lead > 0, margin=1):
            part = scaled_box(box, coarse, fine)
            lead = resample(lead, fine, part=part)
            coding.paint(mask[prepared.box][part], label, lead > best[part])
            if not coding.overlapping:
                np.maximum(best[part], lead, out=best[part])
    return mask


def body_box(image: Array, is_ct: Sequence[bool]) -> Box:
    """The box around all that is not air in CT, and not zero in other images."""
    inside = np.zeros(image.shape[1:], bool)
    for channel, ct in zip(image, is_ct, strict=True):
        inside |= channel > AIR_BELOW_HU if ct else channel != 0
    margin = CT_MARGIN if any(is_ct) else 0
    return bounding_box(inside, margin=margin) or _whole(image)


def resampled_shape(
    shape: Sequence[int], spacing: Sequence[float], target: Sequence[float | None]
) -> tuple[int, ...]:
    return tuple(
        max(1, round(size * old / new)) if new else size
        for size, old, new in zip(shape, spacing, target, strict=True)
    )


def _whole(image: Array) -> Box:
    return tuple(slice(0, size) for size in image.shape[1:])
