from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import torch
from pydantic import Field
from torch import nn

from locum.learning.training import Stage
from locum.methods.anchored import Anchored
from locum.methods.base import Visit
from locum.methods.headed import Headed
from locum.networks.tensors import Tensors
from locum.scenario.schema import MethodChoice


class EWC(Anchored):
    """Elastic weight consolidation: weights that earlier sites rely on resist change.

    A weight's importance is the sum of every earlier site's Fisher information (Kirkpatrick et
    al., PNAS 114, 2017).
    """

    samples: int = Field(default=32, ge=1)
    """How many patches estimate a site's Fisher information."""

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        (stage,) = super().stages(network, visit)
        return [replace(stage, before_update=self.pull(network, visit))]

    def measure(self, network: nn.Module, visit: Visit) -> Tensors:
        """Returns mean squared gradients. Each is of one patch, since a batch's would cancel."""
        names, parameters = zip(*self.protected(network).items(), strict=True)
        fisher = [torch.zeros_like(parameter) for parameter in parameters]
        for sample in islice(visit.patches.batches(visit.random, size=1), self.samples):
            loss = visit.task_loss(network, sample)
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            torch._foreach_addcmul_(fisher, gradients, gradients, 1 / self.samples)
        return dict(zip(names, fisher, strict=True))

    def fold(self, memory: Tensors, measured: Tensors) -> Tensors:
        return {name: fisher + memory.get(name, 0) for name, fisher in measured.items()}

    def bare(self, sites: int) -> MethodChoice | None:
        """A first visit has no anchor."""
        return Headed.bare(self, sites)
