"""How hard a penalty may pull: by a share of what the site's own loss does in the same step.

A fixed strength suits one kind of data only, since a loss's gradient varies a thousandfold with
the size of the labels and with how well they are known.
"""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


def strength_for(share: float, own: Iterable[Tensor], penalty: Iterable[Tensor]) -> Tensor:
    """The factor that makes the `penalty`'s gradients `share` times as long as the `own` ones."""
    return share * _length(own) / (_length(penalty) + 1e-12)


def balanced(share: float, own: Tensor, penalty: Tensor, logits: Sequence[Tensor]) -> Tensor:
    """The sum of two losses, weighed by their gradients at the logits, which cost little."""
    gradients = (
        torch.autograd.grad(loss, logits, retain_graph=True, materialize_grads=True)
        for loss in (own, penalty)
    )
    return own + strength_for(share, *gradients) * penalty


def _length(tensors: Iterable[Tensor]) -> Tensor:
    length: Tensor = torch.stack(torch._foreach_norm(list(tensors))).norm()
    return length
