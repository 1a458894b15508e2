"""ACLSeg's 2D network: a shared and a private code per slice, and a head that fuses the two.

At the paper's 256 x 256 pixels a code has 16 x 16 numbers. Smaller slices get fewer poolings and
smaller shuffles, so that the code keeps about that size.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from locum.networks.logits import BACKGROUND_LEAD, NEVER
from locum.networks.unet import Features
from locum.networks.unet_architecture import unet_of
from locum.scenario.training import Plan

Ablation = Literal["none", "concatenation", "basic"]

CODE_SIZE = 256
DILATIONS = (6, 12, 18)
NORM_GROUPS = 4


def halvings_for(pixels: float) -> int:
    """Returns how often a slice's sides are halved on the way to its code."""
    return min(max(int(math.log2(pixels / CODE_SIZE) / 2), 1), 4)


@dataclass(frozen=True)
class Shape:
    """The sizes from which ACLSeg's modules are built."""

    channels: int
    classes: int
    width: int
    halvings: int
    code: tuple[int, ...]

    @classmethod
    def of(cls, plan: Plan) -> "Shape":
        sizes = [plan.patch[axis] for axis in plan.network_axes]
        halvings = halvings_for(math.prod(sizes))
        code = tuple(size >> halvings for size in sizes)
        width = unet_of(plan).stages.features[0]
        return cls(plan.channels, plan.classes, width, halvings, code)

    def pool(self, done: int) -> nn.Module:
        return nn.MaxPool2d(2) if done < self.halvings else nn.Identity()


class Shared(nn.Module):
    """Four double blocks and an atrous pyramid, joined with the first block's features."""

    def __init__(self, shape: Shape, ablation: Ablation) -> None:
        super().__init__()
        first, second, wide = (shape.width * factor for factor in (1, 2, 4))
        self.first = nn.Sequential(
            *_layers(shape.channels, first, first, shared=True), shape.pool(0)
        )
        self.rest = nn.Sequential(
            *_layers(first, second, second, shared=True),
            shape.pool(1),
            *_layers(second, wide, wide, shared=True),
            shape.pool(2),
            *_layers(wide, wide, wide, shared=True),
        )
        self.pyramid = None if ablation == "basic" else _Pyramid(wide, first)
        self.project = _Projection(2 * first if self.pyramid else wide, shape, done=3)
        self.mix = nn.Linear(math.prod(shape.code), math.prod(shape.code))
        # The code starts as a picture of the slice, since a short visit could not learn one.
        nn.init.eye_(self.mix.weight)

    def forward(self, images: Tensor) -> Features:
        early = self.first(images)
        features = self.rest(early)
        if self.pyramid:
            early = functional.avg_pool2d(early, early.shape[-1] // features.shape[-1])
            features = torch.cat([self.pyramid(features), early], dim=1)
        code = self.mix(self.project(features))
        # The norm gives the code the scale of the discriminator's noise. Without a bound, the
        # reversed gradient blows it up.
        return [images, functional.layer_norm(code, code.shape[1:])]


class TaskHead(nn.Module):
    """One task's private module and its decoder."""

    def __init__(self, shape: Shape, labels: Sequence[int], ablation: Ablation) -> None:
        super().__init__()
        self._shape, self._labels, self._ablation = shape, list(labels), ablation
        width = shape.width
        self.private = nn.Sequential(
            nn.Conv2d(shape.channels, 2 * width, 5, stride=2, padding=2, bias=False),
            nn.BatchNorm2d(2 * width),
            nn.LeakyReLU(inplace=True),
            shape.pool(1),
            *_layers(2 * width, 4 * width),
            shape.pool(2),
            _Projection(4 * width, shape, done=3),
        )
        coarse, fine = 2 ** (shape.halvings // 2), 2 ** ((shape.halvings + 1) // 2)
        self.decoder = nn.Sequential(
            *_layers(2, *[2 * width] * 4),
            *self._enlarging(2 * width, width // 2 or 1, coarse),
            *_layers(width // 2 or 1, *[width] * 4),
            *self._enlarging(width, len(labels), fine),
        )
        *_, bias = self.decoder.parameters()
        nn.init.constant_(bias, -BACKGROUND_LEAD)

    def forward(self, features: Features) -> Tensor:
        images, shared = features
        return self.decode(shared, self.private(images))

    def decode(self, shared: Tensor, private: Tensor) -> Tensor:
        """Returns logits. The background's is 0, so that a task with one label has a sigmoid."""
        parts = [shared * private, shared + private]
        fused = torch.stack(parts if self._ablation == "none" else [shared, private], dim=-1)
        leads = self.decoder(fused.view(-1, *self._shape.code, 2).movedim(-1, 1)).float()
        background = torch.zeros_like(leads[:, 0])
        known = {0: background} | dict(zip(self._labels, leads.unbind(1), strict=True))
        never = background + NEVER
        return torch.stack([known.get(label, never) for label in range(self._shape.classes)], 1)

    def _enlarging(self, inputs: int, outputs: int, factor: int) -> list[nn.Module]:
        if self._ablation == "basic":
            return [nn.ConvTranspose2d(inputs, outputs, factor, factor)]
        return [nn.Conv2d(inputs, outputs * factor**2, 1), nn.PixelShuffle(factor)]


class _Pyramid(nn.Module):
    """Atrous spatial pyramid pooling (Chen et al., ECCV 2018)."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        atrous = (nn.Conv2d(inputs, outputs, 3, padding=rate, dilation=rate) for rate in DILATIONS)
        self.branches = nn.ModuleList([nn.Conv2d(inputs, outputs, 1), *atrous])
        self.whole = nn.Conv2d(inputs, outputs, 1)
        self.join = nn.Sequential(
            _group_norm(5 * outputs),
            nn.LeakyReLU(inplace=True),
            nn.Conv2d(5 * outputs, outputs, 1),
        )

    def forward(self, features: Tensor) -> Tensor:
        views = [branch(features) for branch in self.branches]
        whole = self.whole(features.mean((2, 3), keepdim=True)).expand_as(views[0])
        joined: Tensor = self.join(torch.cat([*views, whole], dim=1))
        return joined


class _Projection(nn.Sequential):
    """Projects features to one channel on the code's grid, and flattens it."""

    def __init__(self, inputs: int, shape: Shape, *, done: int) -> None:
        super().__init__(shape.pool(done), nn.Conv2d(inputs, 1, 1), nn.Flatten())


def _layers(*widths: int, shared: bool = False) -> list[nn.Module]:
    """Shared layers keep no statistics, which each new task would overwrite."""
    norm = _group_norm if shared else nn.BatchNorm2d
    return [
        layer
        for inputs, outputs in pairwise(widths)
        for layer in (
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            norm(outputs),
            nn.LeakyReLU(inplace=True),
        )
    ]


def _group_norm(width: int) -> nn.Module:
    return nn.GroupNorm(math.gcd(width, NORM_GROUPS), width)
