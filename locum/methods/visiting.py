"""A visit from start to end, and a version made ready to segment."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.learning.network import load_weights, weights_of
from locum.learning.patches import Patches
from locum.learning.training import train
from locum.methods.base import Method, Visit
from locum.scenario.training import Plan


def visit_site(
    method: Method,
    arrived: Checkpoint | None,
    patches: Patches,
    *,
    site: str,
    visited: tuple[str, ...],
    seed: int,
) -> tuple[Checkpoint, float]:
    """The trained weights with what the method measured, and the final loss."""
    arrived = arrived or Checkpoint({})
    random = np.random.default_rng(seed)
    visit = Visit(site, visited, arrived.weights, arrived.memory, patches, random)
    torch.manual_seed(seed)
    network = method.network(patches.plan, visited=(*visited, site), site=site)
    if arrived.weights:
        method.inherit(network, visit)
    patches.device.place(network)
    stages = method.stages(network, visit)
    loss = train(network, stages, patches, random, task=f"Training at {site}")
    return Checkpoint(weights_of(network), method.measure(network, visit)), loss


def served_network(
    method: Method, model: bytes, plan: Plan, device: Device, *, site: str, visited: Sequence[str]
) -> nn.Module:
    network = method.network(plan, visited=visited, site=site)
    load_weights(network, Checkpoint.from_bytes(model).weights)
    device.place(network)
    return network.eval()
