"""nnU-Net's augmentations, without mirroring: a left structure must never become a right one."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from locum.imaging.geometry import Array

MOST_DEGREES = 20
SCALES = (0.8, 1.25)
ANISOTROPY = 3


def random_pose(spacing: Sequence[float], strength: float, random: Generator) -> Array | None:
    """A matrix from offsets in the patch to offsets in the image, or None to leave it as it is."""
    rotates, scales = random.random(2) < 0.2 * strength
    if not (rotates or scales):
        return None
    steps = np.array(spacing)
    # Thick slices would smear, so those turn and scale only within their plane.
    free = np.flatnonzero(steps < ANISOTROPY * np.sort(steps)[1])
    pose = np.eye(len(steps))
    if scales:
        pose[free, free] = math.exp(random.uniform(*np.log(SCALES)))
    if rotates:
        for plane in ([a, b] for a in free for b in free if a < b):
            angle = math.radians(random.uniform(-MOST_DEGREES, MOST_DEGREES))
            rotation = np.eye(len(steps))
            sine, cosine = math.sin(angle), math.cos(angle)
            rotation[np.ix_(plane, plane)] = [[cosine, -sine], [sine, cosine]]
            pose = rotation @ pose
    return np.asarray(pose * steps / steps[:, None])


def vary_appearance(image: Tensor, strength: float, random: Generator) -> Tensor:
    """Noise, blur, brightness, contrast, low resolution and gamma, on (channel, *axes)."""

    def happens(chance: float) -> bool:
        return random.random() < chance * strength

    axes = tuple(range(1, image.ndim))
    if happens(0.1):
        noise = torch.Generator(image.device).manual_seed(int(random.integers(2**63)))
        image = image + torch.empty_like(image).normal_(0, random.uniform(0, 0.3), generator=noise)
    if happens(0.1):
        image = _blurred(image, random.uniform(0.1, 0.3))
    if happens(0.15):
        image = image * random.uniform(0.75, 1.25)
    if happens(0.15):
        image = torch.lerp(image.mean(axes, keepdim=True), image, random.uniform(0.75, 1.25))
    if happens(0.125):
        zoom = random.uniform(0.5, 1)
        size = [max(1, round(length * zoom)) for length in image.shape[1:]]
        coarse = functional.interpolate(image[None], size, mode="nearest-exact")
        mode = "trilinear" if len(axes) == 3 else "bilinear"
        image = functional.interpolate(coarse, image.shape[1:], mode=mode)[0]
    if happens(0.1):
        image = -_gamma(-image, random.uniform(0.7, 1.5))
    if happens(0.3):
        image = _gamma(image, random.uniform(0.7, 1.5))
    return image


def _blurred(image: Tensor, side_weight: float) -> Tensor:
    for axis in range(1, image.ndim):
        size = image.shape[axis]
        padded = torch.cat([image.narrow(axis, 0, 1), image, image.narrow(axis, -1, 1)], axis)
        sides = (padded.narrow(axis, 0, size) + padded.narrow(axis, 2, size)) / 2
        image = torch.lerp(image, sides, 2 * side_weight)
    return image


def _gamma(image: Tensor, gamma: float) -> Tensor:
    """A power curve that keeps each channel's mean and deviation."""
    flat = image.flatten(1)
    curved = (flat - flat.amin(1, keepdim=True)).add_(1e-6).log_().mul_(gamma).exp_()
    curved -= curved.mean(1, keepdim=True)
    mean = flat.mean(1, keepdim=True)
    gain = (flat - mean).norm(dim=1, keepdim=True) / (curved.norm(dim=1, keepdim=True) + 1e-6)
    return torch.addcmul(mean, curved, gain).view(image.shape)
