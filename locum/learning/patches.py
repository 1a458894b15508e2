"""Training patches. Each is cut out first and augmented after, so its cost is not the image's."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional

from locum.imaging.geometry import Array
from locum.learning.augmentation import random_pose, vary_appearance
from locum.learning.device import Device
from locum.scenario.training import Plan, Recipe, Task


class Example(Protocol):
    """A preprocessed sample, read from disk on each use."""

    def image(self) -> Array: ...

    def labels(self) -> Array: ...

    def landmarks(self) -> Array:
        """(label present, draw, axis): voxels drawn at random from each label."""


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor
    task: Task
    """Whose cases these are. A batch never mixes sites, since they annotate different labels."""


@dataclass(frozen=True)
class Patches:
    examples: Mapping[Task, Sequence[Example]]
    plan: Plan
    recipe: Recipe
    device: Device
    validation: Mapping[Task, Sequence[Example]] = field(default_factory=dict)

    def batches(self, random: Generator, *, size: int | None = None) -> "Stream":
        return Stream(self, random, size or self.recipe.batch_size)

    def patch(self, example: Example, on_label: bool, random: Generator) -> tuple[Tensor, Tensor]:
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


class Position(BaseModel):
    """How far a stream has got through one site's examples."""

    queue: list[int] = []
    owed_labels: float = 0.0
    batches: int = 0


class Stream(Iterator[Batch]):
    """Batches without end. Every example is used once before any is used again."""

    def __init__(self, patches: Patches, random: Generator, size: int) -> None:
        self.patches, self.random, self._size = patches, random, size
        self.positions = {task.site: Position() for task in patches.examples}

    def __next__(self) -> Batch:
        """Sites take turns in proportion to their examples."""
        examples = self.patches.examples
        task = min(examples, key=lambda it: self.positions[it.site].batches / len(examples[it]))
        position = self.positions[task.site]
        position.batches += 1
        drawn = (self._draw(examples[task], position) for _ in range(self._size))
        images, labels = zip(*drawn, strict=True)
        return Batch(torch.stack(images), torch.stack(labels), task)

    def _draw(self, examples: Sequence[Example], position: Position) -> tuple[Tensor, Tensor]:
        position.queue = position.queue or self.random.permutation(len(examples))[::-1].tolist()
        # Evenly spread and not by chance, since a short schedule has few patches.
        owed = position.owed_labels + self.patches.recipe.foreground
        on_label, position.owed_labels = divmod(owed, 1)
        return self.patches.patch(examples[position.queue.pop()], bool(on_label), self.random)


def _cut(array: Array, start: Array, size: Array) -> Array:
    """A copy of a box that may reach outside `array`, where it is zero."""
    low, high = np.maximum(start, 0), np.minimum(start + size, array.shape[1:])
    cut = np.zeros((len(array), *size), array.dtype)
    cut[:, *map(slice, low - start, high - start)] = array[:, *map(slice, low, high)]
    return cut
