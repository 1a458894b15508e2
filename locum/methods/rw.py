from collections.abc import Sequence
from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor, nn

from locum.learning.network import Tensors, by_prefix, prefixed
from locum.learning.training import Stage
from locum.methods.anchored import Anchored, gradients_of
from locum.methods.base import Visit

STEPS_PER_SCORE = 10
DAMPING = 1e-8


class RiemannianWalk(Anchored):
    """Riemannian walk: EWC with importance gathered during training, in place of after it.

    A weight's importance is F + s (Chaudhry et al., ECCV 2018). F is a moving average of its
    squared gradient g^2. Over each few steps that move it by d, s gains the fall in loss per unit
    of divergence, -sum(g * step) / (F d^2 / 2). Both are scaled to a mean of 1, and the result is
    averaged with the memory.
    """

    strength: float = Field(default=0.1, ge=0)
    decay: float = Field(default=0.98, ge=0, lt=1)
    """Of the moving average."""

    def stages(self, network: nn.Module, visit: Visit) -> Sequence[Stage]:
        (stage,) = super().stages(network, visit)
        learners = set(stage.parameters)
        watched = {name: it for name, it in self.protected(network).items() if it in learners}
        if not watched:
            return [stage]
        path, pull = Path(watched, self.decay), self.pull(network, visit)
        visit.notes.update(path.state)

        def before_update(step: int) -> None:
            path.follow(step)  # First, since the penalty's gradient says nothing about this site.
            if pull:
                pull(step)

        return [replace(stage, before_update=before_update, state=path.state)]

    def measure(self, network: nn.Module, visit: Visit) -> Tensors:
        if not (found := by_prefix(visit.notes)):
            return {}
        fisher = _with_mean_of_one(found["fisher"])
        score = _with_mean_of_one({name: it.relu() for name, it in found["score"].items()})
        return {name: fisher[name] + score[name] for name in fisher}

    def fold(self, memory: Tensors, measured: Tensors) -> Tensors:
        return memory | {name: (it + memory.get(name, it)) / 2 for name, it in measured.items()}


class Path:
    """Follows weights through training."""

    def __init__(self, weights: dict[str, nn.Parameter], decay: float) -> None:
        self._weights: list[Tensor] = list(weights.values())
        self._decay = decay
        self._fisher, self._score, self._gain, self._gradient = (
            [torch.zeros_like(it) for it in self._weights] for _ in range(4)
        )
        self._last, self._start = ([it.detach().clone() for it in self._weights] for _ in range(2))
        parts = {
            **{"fisher": self._fisher, "score": self._score, "gain": self._gain},
            **{"gradient": self._gradient, "last": self._last, "start": self._start},
        }
        self.state = prefixed(
            **{part: dict(zip(weights, its, strict=True)) for part, its in parts.items()}
        )

    @torch.no_grad()
    def follow(self, step: int) -> None:
        torch._foreach_sub_(self._last, self._weights)
        torch._foreach_addcmul_(self._gain, self._gradient, self._last)
        torch._foreach_copy_(self._last, self._weights)
        if step % STEPS_PER_SCORE == 0:
            self._settle()
        torch._foreach_copy_(self._gradient, gradients_of(self._weights))
        torch._foreach_mul_(self._fisher, self._decay)
        torch._foreach_addcmul_(self._fisher, self._gradient, self._gradient, 1 - self._decay)

    def _settle(self) -> None:
        for weight, start, fisher, gain, score in zip(
            self._weights, self._start, self._fisher, self._gain, self._score, strict=True
        ):
            score.addcdiv_(gain, fisher * (weight - start).square() / 2 + DAMPING)
            gain.zero_()
            start.copy_(weight)


def _with_mean_of_one(tensors: Tensors) -> Tensors:
    mean = torch.cat([it.flatten() for it in tensors.values()]).mean().clamp(min=1e-30)
    return {name: it / mean for name, it in tensors.items()}
