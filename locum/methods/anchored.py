"""What EWC and Riemannian walk share: important weights are pulled back to where they arrived."""

from collections.abc import Callable, Sequence

import torch
from pydantic import Field
from torch import Tensor, nn

from locum.learning.balance import strength_for
from locum.methods.base import Visit
from locum.methods.penalised import Penalised
from locum.networks.heads import Branched
from locum.networks.network import Network


class Anchored(Penalised):
    """Adds strength / 2 * sum_i M_i (w_i - a_i)^2, where M is the memory and a what arrived.

    The weights that arrived are the anchor. They already balance all earlier sites, so one anchor
    is enough (Huszár, PNAS 115, 2018), and neither state nor cost grows.
    """

    balance: float = Field(default=0.3, gt=0)

    def protected(self, network: nn.Module) -> dict[str, nn.Parameter]:
        """Returns the weights that sites share, by their names in the memory."""
        if isinstance(network, Branched):
            network = network.body
        elif self.heads == "per_site":
            assert isinstance(network, Network)
            network = network.parts(self.split).body
        return dict(network.named_parameters())

    def pull(self, network: nn.Module, visit: Visit) -> Callable[[int], None] | None:
        """Returns a hook that adds the penalty's gradient, which is cheaper than autograd.

        Returns None if there is no penalty to add.
        """
        learners = set(self.learners(network, visit))
        protected = self.protected(network)
        held = {name: weight for name, weight in protected.items() if weight in learners}
        if not (held and visit.memory and self.has_penalty):
            return None
        weights: list[Tensor] = list(held.values())
        anchors = [weight.detach().clone() for weight in weights]
        importance = [
            torch.empty_like(weight).copy_(visit.memory[name]) for name, weight in held.items()
        ]

        @torch.no_grad()
        def add_gradient(step: int) -> None:
            gradients = gradients_of(weights)
            forces = torch._foreach_sub(weights, anchors)
            torch._foreach_mul_(forces, importance)
            torch._foreach_mul_(
                forces, self.strength or strength_for(self.balance, gradients, forces)
            )
            torch._foreach_add_(gradients, forces)

        return add_gradient


def gradients_of(weights: Sequence[Tensor]) -> list[Tensor]:
    """Returns the weights' gradients. A weight that the network does not use is given zeros."""
    gradients = []
    for weight in weights:
        if weight.grad is None:
            weight.grad = torch.zeros_like(weight)
        gradients.append(weight.grad)
    return gradients
