"""The one path from image to mask, for scoring and for `predict` alike."""

import math
from functools import lru_cache, reduce
from itertools import product

import numpy as np
import torch
from torch import Tensor, nn

from locum.imaging.coding import Coding
from locum.imaging.geometry import Array, Box
from locum.imaging.preprocessing import Prepared, restore
from locum.learning.device import Device
from locum.scenario.training import Plan


def segment(network: nn.Module, prepared: Prepared, plan: Plan, device: Device) -> Array:
    """Returns a mask on the original grid."""
    logits = blended_logits(network, prepared, plan, device)
    return restore(logits.cpu().numpy(), prepared, Coding.of(plan))


@torch.inference_mode()
def blended_logits(network: nn.Module, prepared: Prepared, plan: Plan, device: Device) -> Tensor:
    """Blends overlapping windows with Gaussian weights. Logits are 0 where all is air."""
    shape = prepared.image.shape[1:]
    window = _window(shape, plan)
    padded = np.maximum(shape, window)
    before = (padded - shape) // 2
    inner = tuple(map(slice, before, before + shape))
    values = np.zeros((len(prepared.image), *padded), np.float16)
    values[:, *inner] = prepared.image
    boxes = [box for box in windows_for(shape, plan) if not _is_blank(values[:, *box])]

    image = device.receive(torch.from_numpy(values))
    totals = torch.zeros((len(plan.labels) + 1, *padded), device=device.where)
    weights = _gaussian(window, device.where)
    seen_shape = [window[axis] for axis in plan.network_axes]
    per_batch = max(1, device.voxels_per_batch // math.prod(window))
    for start in range(0, len(boxes), per_batch):
        batch = boxes[start : start + per_batch]
        images = torch.stack([image[:, *box] for box in batch]).float()
        logits = device.run(network, images.view(len(batch), -1, *seen_shape))
        for box, scores in zip(batch, logits, strict=True):
            totals[:, *box].addcmul_(scores.view(-1, *window), weights)
    for axis, (size, width) in enumerate(zip(padded, window, strict=True)):
        totals /= _coverage(size, width, plan.overlap).to(device.where).view(-1, *[1] * (2 - axis))
    return totals[:, *inner]


def windows_for(shape: tuple[int, ...], plan: Plan) -> list[Box]:
    spans = (
        [slice(start, start + width) for start in _starts(max(size, width), width, plan.overlap)]
        for size, width in zip(shape, _window(shape, plan), strict=True)
    )
    return list(product(*spans))


def _starts(size: int, width: int, overlap: float) -> list[int]:
    """Returns the windows' starts along one axis, evenly spread from end to end."""
    count = math.ceil((size - width) / max(width * (1 - overlap), 1)) + 1
    return [round(start) for start in np.linspace(0, size - width, count)]


def _window(shape: tuple[int, ...], plan: Plan) -> tuple[int, ...]:
    """Returns the patch's size, stretched over an axis that would need nearly equal windows."""
    return tuple(
        math.ceil(size / step) * step if 1 < patch < size <= patch * plan.stretch else patch
        for size, patch, step in zip(shape, plan.patch, plan.divisors, strict=True)
    )


def _is_blank(window: Array) -> bool:
    """Air is clipped to one value, and there is nothing to find in it."""
    bits = window.view(np.uint16)  # NumPy compares half-precision numbers slowly.
    return bool((bits == bits[:, :1, :1, :1]).all())


def _bell(width: int) -> Tensor:
    return torch.exp(-0.5 * ((torch.arange(width) - (width - 1) / 2) / (width / 8)) ** 2)


@lru_cache(maxsize=8)
def _gaussian(window: tuple[int, ...], where: torch.device) -> Tensor:
    return reduce(lambda outer, bell: outer[..., None] * bell, map(_bell, window)).to(where)


def _coverage(size: int, width: int, overlap: float) -> Tensor:
    """Sums all windows' weights along one axis. They factorise, so no volume need hold them."""
    total = torch.zeros(size)
    for start in _starts(size, width, overlap):
        total[start : start + width] += _bell(width)
    return total
