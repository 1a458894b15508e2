from collections.abc import Iterable, Sequence
from itertools import islice

import torch
from pydantic import Field
from torch import Tensor, nn

from locum.learning.network import Tensors
from locum.learning.patches import Batch
from locum.learning.training import Stage
from locum.methods.base import Method, Visit


class EWC(Method):
    """Elastic weight consolidation: weights that earlier sites rely on resist change.

    Adds strength / 2 * sum_i F_i (w_i - a_i)^2 (Kirkpatrick et al., PNAS 114, 2017). F is the sum
    of every earlier site's Fisher information, and a the weights that arrived. Those already
    balance all earlier sites, so one anchor is enough (Huszár, PNAS 115, 2018).
    """

    strength: float = Field(default=50_000.0, ge=0)
    samples: int = Field(default=32, ge=1)
    """How many patches estimate a site's Fisher information."""

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        if not (visit.memory and self.strength):
            return super().stages(network, visit)
        names, parameters = zip(*network.named_parameters(), strict=True)
        fisher, anchor = (
            _flat(tensors[name] for name in names).to(visit.patches.device.where)
            for tensors in (visit.memory, visit.weights)
        )

        def loss(batch: Batch) -> Tensor:
            penalty = fisher @ (_flat(parameters) - anchor).square()
            return visit.task_loss(network, batch) + self.strength / 2 * penalty

        return [Stage(parameters, loss)]

    def measure(self, network: nn.Module, visit: Visit) -> Tensors:
        """The mean of squared gradients. Each is of one patch, since a batch's would cancel."""
        names, parameters = zip(*network.named_parameters(), strict=True)
        fisher = [torch.zeros_like(parameter) for parameter in parameters]
        for sample in islice(visit.patches.batches(visit.random, size=1), self.samples):
            gradients = torch.autograd.grad(visit.task_loss(network, sample), parameters)
            for total, gradient in zip(fisher, gradients, strict=True):
                total.addcmul_(gradient, gradient, value=1 / self.samples)
        return dict(zip(names, fisher, strict=True))

    def fold(self, memory: Tensors, measured: Tensors) -> Tensors:
        return {name: fisher + memory.get(name, 0) for name, fisher in measured.items()}


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    """In channels-last order, in which the live weights need no rearranging."""
    return torch.cat([tensor.movedim(min(1, tensor.ndim - 1), -1).flatten() for tensor in tensors])
