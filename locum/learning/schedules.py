"""How the learning rate changes over a stage."""

from collections.abc import Callable
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from locum.learning.patches import Batch, Patches
from locum.networks.tensors import Tensors, copy_into, load_weights, tensors_of, weights_of

WARM_UP = 0.05
COOL_DOWN = 0.6

CHECKS = 50
VALIDATION_BATCHES = 16
CHECKS_BEFORE_A_CUT = 3
CHECKS_BEFORE_STOPPING = 9
CUT_FACTOR = 3


class Linear:
    """A short warm-up, a level stretch, and a linear fall towards zero."""

    def __init__(self, steps: range) -> None:
        self._steps = steps
        self.state: Tensors = {}

    def rate(self, step: int) -> float | None:
        """Returns a factor on the recipe's rate. A schedule returns None to stop the stage."""
        taken = step - self._steps.start
        steps = len(self._steps)
        return min((taken + 1) / (WARM_UP * steps), 1.0, (1 - taken / steps) / COOL_DOWN)

    def finish(self) -> None:
        pass


class Plateau:
    """Cuts the rate while the validation loss stalls, then stops and keeps the best weights."""

    def __init__(
        self, network: nn.Module, loss: Callable[[Batch], Tensor], patches: Patches, steps: range
    ) -> None:
        self._network, self._loss = network, loss
        self._due = steps[:: max(1, len(steps) // CHECKS)][1:]
        plain = patches.recipe.model_copy(update={"augment": 0})
        self._validation = replace(patches, examples=patches.validation, recipe=plain)
        self._best = weights_of(network)
        self._lowest = torch.tensor(torch.inf)
        self._stalled, self._cuts = torch.zeros(()), torch.zeros(())
        self.state = self._best | {
            "lowest": self._lowest,
            "stalled": self._stalled,
            "cuts": self._cuts,
        }

    def rate(self, step: int) -> float | None:
        if step in self._due:
            self._check()
        return None if self._stalled >= CHECKS_BEFORE_STOPPING else float(CUT_FACTOR**-self._cuts)

    def finish(self) -> None:
        self._check()
        load_weights(self._network, self._best)

    @torch.no_grad()
    def _check(self) -> None:
        modes = {module: module.training for module in self._network.modules()}
        self._network.eval()
        batches = self._validation.batches(np.random.default_rng(0))
        loss = sum(float(self._loss(batch)) for batch in islice(batches, VALIDATION_BATCHES))
        for module, was_training in modes.items():
            module.training = was_training
        if loss < self._lowest:
            self._lowest.fill_(loss)
            self._stalled.zero_()
            copy_into(self._best, tensors_of(self._network))
        else:
            self._stalled += 1
            if self._stalled % CHECKS_BEFORE_A_CUT == 0:
                self._cuts += 1
