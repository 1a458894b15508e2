"""Weighs a penalty so that its gradient is a set share of that of the site's own loss.

A fixed strength suits one kind of data only, since a loss's gradient varies a thousandfold with
the size of the labels and with how well they are known.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


def strength_for(share: float, own: Iterable[Tensor], penalty: Iterable[Tensor]) -> Tensor:
    """Returns the factor that makes the `penalty` gradients `share` times as long as `own`."""
    return share * _length(own) / (_length(penalty) + 1e-12)


def balanced(share: float, own: Tensor, penalty: Tensor, logits: Sequence[Tensor]) -> Tensor:
    """Adds two losses, weighed by their gradients at the logits, which are cheap to compute."""

    def gradients(loss: Tensor) -> Sequence[Tensor]:
        return torch.autograd.grad(loss, logits, retain_graph=True, materialize_grads=True)

    return own + strength_for(share, gradients(own), gradients(penalty)) * penalty


def _length(tensors: Iterable[Tensor]) -> Tensor:
    length: Tensor = torch.stack(torch._foreach_norm(list(tensors))).norm()
    return length
