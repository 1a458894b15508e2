"""nnU-Net's augmentations, without mirroring: a left structure must never become a right one.

The host only draws numbers. The device applies them to a whole batch, and is never asked for a
result, so a GPU does not wait for the host.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from locum.imaging.context import ANISOTROPY
from locum.imaging.geometry import Array

MOST_DEGREES = 20
SCALES = (0.8, 1.25)


def random_pose(spacing: Sequence[float], strength: float, random: Generator) -> Array:
    """Draws a pose: a matrix that rotates and scales patch offsets into image offsets."""
    rotates, scales = random.random(2) < 0.2 * strength
    steps, pose = np.array(spacing), np.eye(len(spacing))
    # Thick slices would smear, so those turn and scale only within their plane.
    free = np.flatnonzero(steps < ANISOTROPY * np.sort(steps)[1])
    if scales:
        pose[free, free] = math.exp(random.uniform(*np.log(SCALES)))
    if rotates:
        for plane in ([first, second] for first in free for second in free if first < second):
            angle = math.radians(random.uniform(-MOST_DEGREES, MOST_DEGREES))
            rotation = np.eye(len(steps))
            sine, cosine = math.sin(angle), math.cos(angle)
            rotation[np.ix_(plane, plane)] = [[cosine, -sine], [sine, cosine]]
            pose = rotation @ pose
    return np.asarray(pose * steps / steps[:, None])


def posed(
    images: Tensor, labels: Tensor, poses: Tensor, patch: Sequence[int]
) -> tuple[Tensor, Tensor]:
    """Resamples the middle `patch` of each cut-out under its pose, as (batch, channel, *axes)."""
    cut, axes = images.shape[2:], len(patch)
    grid = poses.new_zeros(len(poses), *[1] * axes, axes)
    # From -1 to 1 across the cut-out, and with x first, as `grid_sample` wants it.
    steps = torch.stack([poses[:, axis] * 2 / cut[axis] for axis in reversed(range(axes))], dim=2)
    for axis, length in enumerate(patch):
        offsets = torch.arange(length, device=poses.device) - (length - 1) / 2
        along = offsets.view(-1, *[1] * (axes - axis))
        grid = grid + along * steps[:, axis].view(len(poses), *[1] * axes, axes)
    # Single precision would lose the bits of many overlapping labels.
    labels = labels.double() if labels.element_size() > 2 else labels.float()
    return (
        functional.grid_sample(images, grid, "bilinear", "border", align_corners=False),
        functional.grid_sample(labels, grid.to(labels), "nearest", "border", align_corners=False),
    )


def _noisy(images: Tensor, deviation: Tensor, noise: torch.Generator) -> Tensor:
    return torch.addcmul(images, torch.empty_like(images).normal_(generator=noise), deviation)


def _blurred(images: Tensor, share: Tensor, noise: torch.Generator) -> Tensor:
    for axis in range(2, images.ndim):
        size = images.shape[axis]
        padded = torch.cat([images.narrow(axis, 0, 1), images, images.narrow(axis, -1, 1)], axis)
        sides = (padded.narrow(axis, 0, size) + padded.narrow(axis, 2, size)) / 2
        images = torch.lerp(images, sides, share)
    return images


def _brightened(images: Tensor, gain: Tensor, noise: torch.Generator) -> Tensor:
    return images * gain


def _contrasted(images: Tensor, gain: Tensor, noise: torch.Generator) -> Tensor:
    return torch.lerp(images.mean(tuple(range(2, images.ndim)), keepdim=True), images, gain)


def _gamma_corrected(images: Tensor, gamma: Tensor, noise: torch.Generator) -> Tensor:
    """Applies a power curve, and keeps each channel's mean and deviation."""
    flat = images.flatten(2)
    curved = (flat - flat.amin(2, keepdim=True)).add_(1e-6).log_().mul_(gamma.flatten(2)).exp_()
    curved -= curved.mean(2, keepdim=True)
    mean = flat.mean(2, keepdim=True)
    gain = (flat - mean).norm(dim=2, keepdim=True) / (curved.norm(dim=2, keepdim=True) + 1e-6)
    return torch.addcmul(mean, curved, gain).view(images.shape)


def _inverse_gamma_corrected(images: Tensor, gamma: Tensor, noise: torch.Generator) -> Tensor:
    return -_gamma_corrected(-images, gamma, noise)


class Effect(NamedTuple):
    """An intensity augmentation, with its chance per patch and the range of its amount."""

    apply: Callable[[Tensor, Tensor, torch.Generator], Tensor]
    chance: float
    amounts: tuple[float, float]
    neutral: float
    """The amount that changes nothing."""

    def draw(self, count: int, strength: float, random: Generator) -> Array:
        """Draws an amount for each patch of a batch."""
        happens = random.random(count) < self.chance * strength
        return np.where(happens, random.uniform(*self.amounts, count), self.neutral)


EFFECTS = (
    Effect(_noisy, chance=0.1, amounts=(0, 0.3), neutral=0),
    Effect(_blurred, chance=0.2, amounts=(0.2, 0.65), neutral=0),
    Effect(_brightened, chance=0.15, amounts=(0.75, 1.25), neutral=1),
    Effect(_contrasted, chance=0.15, amounts=(0.75, 1.25), neutral=1),
    Effect(_inverse_gamma_corrected, chance=0.1, amounts=(0.7, 1.5), neutral=1),
    Effect(_gamma_corrected, chance=0.3, amounts=(0.7, 1.5), neutral=1),
)
