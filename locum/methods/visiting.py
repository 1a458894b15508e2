"""A visit from start to end, and a version made ready to segment."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import nn

from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.learning.patches import Patches
from locum.learning.resuming import ResumeFile
from locum.learning.training import Outcome, train
from locum.methods.base import Method, Visit
from locum.networks.heads import Branched
from locum.networks.tensors import Tensors, load_weights, prefixed, weights_of
from locum.scenario.training import Plan, Task, in_order


class Visitor:
    """Runs a method's visit at a site. The site's own examples come last in `patches`."""

    def __init__(
        self,
        method: Method,
        model: Checkpoint | None,
        patches: Patches,
        *,
        earlier: Sequence[Task],
        seed: int,
    ) -> None:
        *_, task = patches.examples
        plan, device = patches.plan, patches.device
        site = task.site
        arrived = (
            served_network(method, model.weights, plan, device, earlier, site) if model else None
        )
        memory = model.memory if model else {}
        random = np.random.default_rng(seed)
        self._method, self._seed = method, seed
        self.visit = Visit(task, tuple(earlier), arrived, memory, patches, random)
        torch.manual_seed(seed)
        self.network = method.network(plan, in_order(earlier, patches.examples), site)
        if arrived:
            method.inherit(self.network, arrived, self.visit)
        device.place(self.network)
        self.stages = method.stages(self.network, self.visit)

    def train(
        self,
        *,
        span: range | None = None,
        snapshots_at: Collection[int] = (),
        resume_file: ResumeFile | None = None,
    ) -> tuple[Checkpoint, Outcome]:
        outcome = train(
            self.network,
            self.stages,
            self.visit.patches.batches(self.visit.random),
            title=f"Training at {self.visit.task.site}",
            span=span,
            snapshots_at=snapshots_at,
            resume_file=resume_file,
        )
        snapshots = prefixed(**{str(step): weights for step, weights in outcome.snapshots.items()})
        return Checkpoint(weights_of(self.network), snapshots=snapshots), outcome

    def measure(self, weights: Tensors) -> Tensors:
        """Measures with its own random draws, so weights from another run give the same result."""
        load_weights(self.network, weights)
        self.visit.random.bit_generator.state = np.random.PCG64([self._seed, 1]).state
        return self._method.measure(self.network.eval(), self.visit)


def served_network(
    method: Method, weights: Tensors, plan: Plan, device: Device, tasks: Sequence[Task], site: str
) -> nn.Module:
    network = method.network(plan, tasks, site)
    if isinstance(network, Branched):
        network.overlapping = plan.overlapping
    load_weights(network, weights)
    device.place(network)
    return network.eval().requires_grad_(False)
