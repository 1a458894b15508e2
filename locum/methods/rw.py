from collections.abc import Collection, Sequence
from dataclasses import replace

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from locum.learning.training import Stage
from locum.methods.anchored import Anchored, gradients_of
from locum.methods.base import Visit
from locum.methods.headed import Headed
from locum.networks.tensors import Tensors, by_prefix, prefixed
from locum.scenario.schema import MethodChoice

STEPS_PER_SCORE = 10


class RiemannianWalk(Anchored):
    """Riemannian walk: EWC with importance gathered during training, in place of after it.

    A weight's importance is F + s (Chaudhry et al., ECCV 2018). F is a moving average of its
    squared gradient g^2. Over each few steps that move it by d, s gains the fall in loss per unit
    of divergence, -sum(g * step) / (F d^2 / 2 + e). Both are scaled to a mean of 1, and the
    result is averaged with the memory.
    """

    decay: float = Field(default=0.98, ge=0, lt=1)
    """The decay of the moving average F."""
    damping: PositiveFloat = 0.1
    """The term e, as a share of the mean divergence. No fixed number suits every loss and rate."""

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        (stage,) = super().stages(network, visit)
        learners = set(stage.parameters)
        protected = self.protected(network)
        watched = {name: weight for name, weight in protected.items() if weight in learners}
        if not watched:
            return [stage]
        path = Path(watched, self.decay, self.damping)
        pull = self.pull(network, visit)
        visit.notes.update(path.state)

        def before_update(step: int) -> None:
            path.follow(step)  # First, since the penalty's gradient says nothing about this site.
            if pull:
                pull(step)

        return [replace(stage, before_update=before_update, state=path.state)]

    def measure(self, network: nn.Module, visit: Visit) -> Tensors:
        found = by_prefix(visit.notes)
        if not found:
            return {}
        fisher = _with_mean_of_one(found["fisher"])
        score = _with_mean_of_one({name: raw.relu() for name, raw in found["score"].items()})
        return {name: fisher[name] + score[name] for name in fisher}

    def fold(self, memory: Tensors, measured: Tensors) -> Tensors:
        return memory | {name: (new + memory.get(name, new)) / 2 for name, new in measured.items()}

    def bare(self, sites: int) -> MethodChoice | None:
        """A first visit has no anchor."""
        return Headed.bare(self, sites)


class Path:
    """Follows weights through training, and gathers their Fisher information F and score s."""

    def __init__(self, weights: dict[str, nn.Parameter], decay: float, damping: float) -> None:
        self._weights: list[Tensor] = list(weights.values())
        self._decay, self._damping = decay, damping
        self._fisher = [torch.zeros_like(weight) for weight in self._weights]
        self._score = [torch.zeros_like(weight) for weight in self._weights]
        self._gain = [torch.zeros_like(weight) for weight in self._weights]
        self._gradient = [torch.zeros_like(weight) for weight in self._weights]
        self._last = [weight.detach().clone() for weight in self._weights]
        self._start = [weight.detach().clone() for weight in self._weights]
        parts = {
            "fisher": self._fisher,
            "score": self._score,
            "gain": self._gain,
            "gradient": self._gradient,
            "last": self._last,
            "start": self._start,
        }
        self.state = prefixed(
            **{part: dict(zip(weights, tensors, strict=True)) for part, tensors in parts.items()}
        )

    @torch.no_grad()
    def follow(self, step: int) -> None:
        torch._foreach_sub_(self._last, self._weights)
        torch._foreach_addcmul_(self._gain, self._gradient, self._last)
        torch._foreach_copy_(self._last, self._weights)
        if _is_score_due(step):
            self._update_score()
        torch._foreach_copy_(self._gradient, gradients_of(self._weights))
        torch._foreach_mul_(self._fisher, self._decay)
        torch._foreach_addcmul_(self._fisher, self._gradient, self._gradient, 1 - self._decay)

    def _update_score(self) -> None:
        moves = torch._foreach_sub(self._weights, self._start)
        divergences = [
            move.square_().mul_(fisher).div_(2)
            for move, fisher in zip(moves, self._fisher, strict=True)
        ]
        torch._foreach_add_(divergences, self._damping * _mean(divergences))
        torch._foreach_addcdiv_(self._score, self._gain, divergences)
        torch._foreach_zero_(self._gain)
        torch._foreach_copy_(self._start, self._weights)


def _is_score_due(step: int) -> bool:
    return step % STEPS_PER_SCORE == 0


def _mean(tensors: Collection[Tensor]) -> Tensor:
    """Returns the mean of all elements. It is never 0, since callers divide by it."""
    total = torch.stack([tensor.sum() for tensor in tensors]).sum()
    return (total / sum(tensor.numel() for tensor in tensors)).clamp(min=1e-30)


def _with_mean_of_one(tensors: Tensors) -> Tensors:
    mean = _mean(tensors.values())
    return {name: tensor / mean for name, tensor in tensors.items()}
