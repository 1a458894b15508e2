"""Training patches. Each is cut out before it is augmented, so a large image costs no more."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.random import Generator
from pydantic import BaseModel
from torch import Tensor

from locum.imaging.coding import Coding
from locum.imaging.geometry import Array
from locum.learning.augmentation import EFFECTS, posed, random_pose
from locum.learning.device import Device
from locum.scenario.training import Plan, Recipe, Task


class Example(Protocol):
    """A preprocessed sample, read from disk on each use."""

    def image(self) -> Array: ...

    def labels(self) -> Array: ...

    def landmarks(self) -> Array:
        """Returns voxels drawn at random from each label, as (label present, draw, axis)."""

    def unknown(self) -> Array:
        """Returns the labels that its mask says nothing about."""


class Batch(NamedTuple):
    images: Tensor
    labels: Tensor
    task: Task
    """The cases' site. A batch never mixes sites, since they annotate different labels."""
    known: Tensor | None = None
    """Whether each patch's case annotates each class. It is None if all are whole."""


@dataclass(frozen=True)
class Patches:
    """The source of a visit's batches: each site's examples, and how to cut and augment them."""

    examples: Mapping[Task, Sequence[Example]]
    plan: Plan
    recipe: Recipe
    device: Device
    validation: Mapping[Task, Sequence[Example]] = field(default_factory=dict)

    def batches(self, random: Generator, *, size: int | None = None) -> "Stream":
        return Stream(self, random, size or self.recipe.batch_size)

    def batch(self, task: Task, picks: Sequence[tuple[Example, bool]], random: Generator) -> Batch:
        """Cuts and augments a patch per pick: an example, and whether to aim at a label."""
        patch = np.array(self.plan.patch)
        axes = self.plan.network_axes
        spacing = [self.plan.spacing[axis] or 1.0 for axis in axes]
        poses = np.array([random_pose(spacing, self.recipe.augment, random) for _ in picks])
        margin = np.zeros(3, int)
        margin[axes] = self._margin(poses, patch[axes])
        size = patch + 2 * margin
        starts = [self._start(*pick, random) - margin for pick in picks]
        images = _cut([example.image() for example, _ in picks], starts, size)
        labels = _cut([example.labels()[None] for example, _ in picks], starts, size)
        values, masks = (
            self.device.receive(torch.from_numpy(cuts)).view(len(picks), -1, *size[axes])
            for cuts in (images, labels)
        )
        values, kind = values.float(), masks.dtype
        if (poses != np.eye(len(axes))).any():
            matrices = self.device.receive(torch.from_numpy(poses).float())
            values, masks = posed(values, masks, matrices, patch[axes].tolist())
        known = self._known([example for example, _ in picks], labels)
        return Batch(self._with_effects(values, random), masks[:, 0].to(kind), task, known)

    def _known(self, examples: Sequence[Example], labels: Array) -> Tensor | None:
        known = np.ones((len(examples), self.plan.classes), bool)
        for row, example in zip(known, examples, strict=True):
            row[example.unknown()] = False
        if known.all() and labels.max() < Coding.of(self.plan).ignored:
            return None
        return self.device.receive(torch.from_numpy(known))

    def _start(self, example: Example, on_label: bool, random: Generator) -> Array:
        """Draws a patch's corner. A random shift keeps labels from always being in the middle."""
        patch = np.array(self.plan.patch)
        slack = np.array(example.labels().shape) - patch
        low, high = np.minimum(slack, 0), np.maximum(slack, 0)
        landmarks = example.landmarks() if on_label else None
        if landmarks is None or len(landmarks) == 0:
            return np.asarray(random.integers(low, high + 1))
        landmark = landmarks[tuple(random.integers(landmarks.shape[:2]))]
        shift = random.integers(-(patch // 4), patch // 4 + 1)
        return np.asarray((landmark - patch // 2 + shift).clip(low, high))

    def _margin(self, poses: Array, patch: Array) -> Array:
        """Returns how many voxels the poses reach beyond the patch, on each side."""
        return np.asarray(np.ceil((np.abs(poses) @ patch - patch).max(axis=0) / 2).clip(0))

    def _with_effects(self, images: Tensor, random: Generator) -> Tensor:
        drawn = np.array(
            [effect.draw(len(images), self.recipe.augment, random) for effect in EFFECTS]
        )
        noise = torch.Generator(images.device).manual_seed(int(random.integers(2**63)))
        amounts = self.device.receive(torch.from_numpy(drawn).float())
        for effect, on_host, amount in zip(EFFECTS, drawn, amounts, strict=True):
            if (on_host != effect.neutral).any():
                images = effect.apply(images, amount.view(-1, *[1] * (images.ndim - 1)), noise)
        return images


class Position(BaseModel):
    """How far a stream has got through one site's examples."""

    queue: list[int] = []
    owed_labels: float = 0.0
    batches: int = 0


class Stream(Iterator[Batch]):
    """An endless stream of batches. A site's examples are all used before any is used again."""

    def __init__(self, patches: Patches, random: Generator, size: int) -> None:
        self.patches, self.random, self._size = patches, random, size
        self.positions = {task.site: Position() for task in patches.examples}

    def __next__(self) -> Batch:
        """Sites take turns in proportion to their examples."""
        examples = self.patches.examples
        task = min(
            examples, key=lambda task: self.positions[task.site].batches / len(examples[task])
        )
        position = self.positions[task.site]
        position.batches += 1
        picks = [self._pick(examples[task], position) for _ in range(self._size)]
        return self.patches.batch(task, picks, self.random)

    def _pick(self, examples: Sequence[Example], position: Position) -> tuple[Example, bool]:
        if not position.queue:
            position.queue = self.random.permutation(len(examples))[::-1].tolist()
        # Patches on a label are evenly spread and not drawn, since a short schedule has few.
        owed = position.owed_labels + self.patches.recipe.foreground
        on_label, position.owed_labels = divmod(owed, 1)
        return examples[position.queue.pop()], bool(on_label)


def _cut(arrays: Sequence[Array], starts: Sequence[Array], size: Array) -> Array:
    """Cuts a box from each array, and stacks them. A box is zero where it reaches outside."""
    cuts = np.zeros((len(arrays), len(arrays[0]), *size), arrays[0].dtype)
    for cut, array, start in zip(cuts, arrays, starts, strict=True):
        low, high = np.maximum(start, 0), np.minimum(start + size, array.shape[1:])
        cut[:, *map(slice, low - start, high - start)] = array[:, *map(slice, low, high)]
    return cuts
