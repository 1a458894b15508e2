"""Training patches. Each is cut out first and augmented after, so its cost is not the image's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from locum.imaging.geometry import Array
from locum.learning.augmentation import random_pose, vary_appearance
from locum.learning.device import Device
from locum.scenario.training import Plan, Recipe


class Example(Protocol):
    """A preprocessed sample, read from disk on each use."""

    def image(self) -> Array: ...

    def labels(self) -> Array: ...

    def landmarks(self) -> Array:
        """(label present, draw, axis): voxels drawn at random from each label."""


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor


@dataclass(frozen=True)
class Patches:
    examples: Sequence[Example]
    plan: Plan
    recipe: Recipe
    device: Device

    def batches(self, random: Generator, *, size: int | None = None) -> Iterator[Batch]:
        """Without end. Every example is used once before any is used again."""
        patches = self._patches(random)
        while True:
            images, labels = zip(
                *(next(patches) for _ in range(size or self.recipe.batch_size)), strict=True
            )
            yield Batch(torch.stack(images), torch.stack(labels))

    def _patches(self, random: Generator) -> Iterator[tuple[Tensor, Tensor]]:
        owed = 0.0
        while True:
            for index in random.permutation(len(self.examples)):
                # Evenly spread and not by chance, since a short schedule has few patches.
                on_label, owed = divmod(owed + self.recipe.foreground, 1)
                yield self._patch(self.examples[index], bool(on_label), random)

    def _patch(self, example: Example, on_label: bool, random: Generator) -> tuple[Tensor, Tensor]:
        image, labels = example.image(), example.labels()
        patch, axes = np.array(self.plan.patch), self.plan.network_axes
        slack = np.array(labels.shape) - patch
        low, high = np.minimum(slack, 0), np.maximum(slack, 0)
        start = random.integers(low, high + 1)
        if on_label and len(landmarks := example.landmarks()):
            start = (landmarks[tuple(random.integers(landmarks.shape[:2]))] - patch // 2).clip(
                low, high
            )

        spacing = [self.plan.spacing[axis] or 1.0 for axis in axes]
        pose = random_pose(spacing, self.recipe.augment, random)
        margin = np.zeros(3, int)
        if pose is not None:
            margin[axes] = np.ceil((np.abs(pose) @ patch[axes] - patch[axes]) / 2).clip(0)
        start, size = start - margin, patch + 2 * margin
        values, marks = (
            self.device.receive(torch.from_numpy(_cut(array, start, size)))
            for array in (image, labels[None])
        )
        values, marks = (part.view(-1, *size[axes]) for part in (values.float(), marks))
        if pose is not None:
            grid = self._grid(pose, patch[axes], size[axes])
            values, marks = (
                functional.grid_sample(part[None].float(), grid, mode, "border", False)[0]
                for part, mode in ((values, "bilinear"), (marks, "nearest"))
            )
        return vary_appearance(values, self.recipe.augment, random), marks[0].to(torch.uint8)

    def _grid(self, pose: Array, patch: Array, cut: Array) -> Tensor:
        """Where each voxel of the patch lies in the cut-out, from -1 to 1 and with x first."""
        grid = torch.zeros((), device=self.device.where)
        for length, step in zip(patch, (pose * 2 / cut[:, None])[::-1].T, strict=True):
            offsets = np.outer(np.arange(length) - (length - 1) / 2, step).astype(np.float32)
            grid = grid.unsqueeze(max(grid.ndim - 1, 0)) + self.device.receive(
                torch.from_numpy(offsets)
            )
        return grid[None]


def _cut(array: Array, start: Array, size: Array) -> Array:
    """A copy of a box that may reach outside `array`, where it is zero."""
    low, high = np.maximum(start, 0), np.minimum(start + size, array.shape[1:])
    cut = np.zeros((len(array), *size), array.dtype)
    cut[:, *map(slice, low - start, high - start)] = array[:, *map(slice, low, high)]
    return cut
