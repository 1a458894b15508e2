"""What one pass of the network shows about its own mask."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from locum.imaging.coding import Coding
from locum.imaging.geometry import Array
from locum.imaging.pieces import prune
from locum.imaging.preprocessing import Prepared, restore
from locum.learning.device import Device
from locum.scenario.training import Plan
from locum.serving.windows import blended_logits

CHANNELS_WATCHED = 16
# A label that trails the background by more has under 1%, and is not worth a softmax.
MOST_LAG = 5.0

# Walking a network takes as long as the rest of a small scan's verdict.
_CONVOLUTIONS: WeakKeyDictionary[nn.Module, list[nn.Module]] = WeakKeyDictionary()


class Evidence(NamedTuple):
    features: Array
    """It is empty if the image is all air."""
    soft_dice: Array
    """Each label's Dice between its probabilities P and its own mask M: 2|PM| / (|P| + |M|)."""
    volumes: Array
    """Each label's volume, in cubes of the spacing's unit."""


def observe(
    network: nn.Module,
    prepared: Prepared,
    spacing: Sequence[float],
    plan: Plan,
    device: Device,
    pruned: Sequence[int],
) -> tuple[Array, Evidence]:
    """Segments an image whose original voxels have this spacing."""
    coding = Coding.of(plan)
    with _watching(network) as moments:
        logits = blended_logits(network, prepared, plan, device)
    mask = restore(logits.cpu().numpy(), prepared, coding)
    prune(mask, coding, pruned, spacing)
    marked = mask[mask != 0]
    voxels = np.array([coding.inside(marked, label).sum() for label in coding.labels])
    sides = (step for step, size in zip(spacing, mask.shape, strict=True) if size > 1)
    soft_dice = _soft_dice(logits, plan.overlapping)
    return mask, Evidence(_features(moments), soft_dice, voxels * math.prod(sides))


@contextmanager
def _watching(network: nn.Module) -> Iterator[list[Tensor]]:
    """Gathers each window's mean and mean square, at the first and the last convolution."""
    moments: list[Tensor] = []
    ends: list[Tensor] = []

    def keep(layer: nn.Module, inputs: object, output: Tensor) -> None:
        ends[1:] = [output]

    def summarise(module: nn.Module, inputs: object, logits: Tensor) -> None:
        found = []
        for output in ends:
            step = math.ceil(output.shape[1] / CHANNELS_WATCHED)
            values = output[:, ::step, ..., ::3].float().flatten(2)
            found.append(torch.stack([values.mean(2), values.square().mean(2)], dim=1))
        moments.append(torch.cat(found, dim=2))
        ends.clear()

    if network not in _CONVOLUTIONS:
        layers = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d | nn.Conv3d))
        _CONVOLUTIONS[network] = list(layers)
    hooks = [layer.register_forward_hook(keep) for layer in _CONVOLUTIONS[network]]
    hooks.append(network.register_forward_hook(summarise))
    try:
        yield moments
    finally:
        for hook in hooks:
            hook.remove()


def _features(moments: list[Tensor]) -> Array:
    if not moments:
        return np.zeros(0)
    mean, square = torch.cat(moments).mean(0).cpu().numpy().astype(float)
    return np.concatenate([mean, np.log(np.maximum(square - mean**2, 1e-8)) / 2])


def _soft_dice(logits: Tensor, overlapping: bool) -> Array:
    lead = logits[1:].amax(0) - logits[0]
    scores = logits[:, (lead > -MOST_LAG) & (lead != 0)]
    if overlapping:
        odds = (scores[1:] - scores[0]).sigmoid()
        chosen = odds > 0.5
    else:
        odds = scores.softmax(0)[1:]
        chosen = scores[1:] == scores.amax(0)
    soft_dice = 2 * (odds * chosen).sum(1) / (odds.sum(1) + chosen.sum(1) + 1e-6)
    return np.asarray(soft_dice.cpu().numpy(), float)
