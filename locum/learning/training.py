"""The one training loop. Methods shape it through stages, and never edit it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from numpy.random import Generator
from torch import Tensor, nn

from locum.learning.optimiser import Optimiser
from locum.learning.patches import Batch, Patches
from locum.progress import track

WARM_UP = 0.05
COOL_DOWN = 0.6


@dataclass(frozen=True)
class Stage:
    """A part of a visit, in which `parameters` learn to lower `loss` and all else is frozen."""

    parameters: Sequence[nn.Parameter]
    loss: Callable[[Batch], Tensor]
    share: float = 1.0
    """Of the visit's steps."""


def train(
    network: nn.Module, stages: Sequence[Stage], patches: Patches, random: Generator, *, task: str
) -> float:
    """Train in place, and return the mean loss of the last steps."""
    recipe, batches = patches.recipe, patches.batches(random)
    recent = torch.zeros((), device=patches.device.where)
    done, shares = 0, 0.0
    for stage in stages:
        shares += stage.share
        steps = round(recipe.steps * shares) - done
        network.requires_grad_(False)
        for parameter in stage.parameters:
            parameter.requires_grad_(True)
        optimiser = Optimiser(stage.parameters, recipe)
        for step in track(range(steps), task, steps):
            loss = stage.loss(next(batches))
            loss.backward()
            optimiser.step(recipe.learning_rate * rate_at(step, steps))
            done += 1
            # Kept on the device, since reading it would make the host wait at every step.
            recent.lerp_(loss.detach(), max(1 / done, 0.05))
    network.requires_grad_(True)
    return float(recent)


def rate_at(step: int, steps: int) -> float:
    """A short warm-up, a plateau, and a linear fall towards zero."""
    return min((step + 1) / (WARM_UP * steps), 1.0, (1 - step / steps) / COOL_DOWN)
