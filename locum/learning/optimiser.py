"""Muon (Jordan et al., 2024) for convolution kernels, and AdamW for all else.

torch.optim's Muon takes only matrices, and its first use imports the compiler.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from locum.learning.network import Tensors
from locum.scenario.training import Recipe

MOMENTUM = 0.9
ADAM_BETAS = (0.9, 0.99)
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Optimiser:
    def __init__(
        self,
        parameters: Sequence[nn.Parameter],
        recipe: Recipe,
        rates: Mapping[nn.Parameter, float] = {},
        undecayed: Sequence[nn.Parameter] = (),
    ) -> None:
        """`rates` are factors on some parameters' learning rate."""
        self._rates = rates
        self._decay = dict.fromkeys(parameters, recipe.weight_decay) | dict.fromkeys(undecayed, 0)
        uses_muon = recipe.optimiser == "muon"
        self._kernels = [p for p in parameters if uses_muon and _is_kernel(p)]
        self._others = [p for p in parameters if not (uses_muon and _is_kernel(p))]
        self._velocities = [torch.zeros_like(kernel) for kernel in self._kernels]
        self._sizes = [other.numel() for other in self._others]
        self._mean = parameters[0].new_zeros(sum(self._sizes))
        self._square = torch.zeros_like(self._mean)
        self._steps = torch.zeros((), dtype=torch.int64)

    @property
    def state(self) -> Tensors:
        velocities = {str(index): it for index, it in enumerate(self._velocities)}
        return {"mean": self._mean, "square": self._square, "steps": self._steps, **velocities}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients, and clear them."""
        self._steps += 1
        for kernel, velocity in zip(self._kernels, self._velocities, strict=True):
            if kernel.grad is None:  # Another site's head, in joint training.
                continue
            gradient, own_rate = _take_gradient(kernel), rate * self._rates.get(kernel, 1)
            velocity.lerp_(gradient, 1 - MOMENTUM)
            # With channels last, this order of axes is a view.
            direction = gradient.lerp_(velocity, MOMENTUM).movedim(1, -1)
            update = orthogonalised(direction.flatten(1)).view(direction.shape).movedim(-1, 1)
            kernel.mul_(1 - own_rate * self._decay[kernel]).sub_(update, alpha=own_rate)
        if self._others:
            self._adam(rate)

    def _adam(self, rate: float) -> None:
        """On one flat vector, since the tensors are many and tiny."""
        (first, second), steps = ADAM_BETAS, int(self._steps)
        gradient = torch.cat([_take_gradient(other).flatten() for other in self._others])
        self._mean.lerp_(gradient, 1 - first)
        self._square.lerp_(gradient.square_(), 1 - second)
        spread = (self._square / (1 - second**steps)).sqrt_().add_(1e-8)
        updates = (self._mean / spread).split(self._sizes)
        for other, update in zip(self._others, updates, strict=True):
            own_rate = rate * self._rates.get(other, 1)
            if other.ndim > 1:
                other.mul_(1 - own_rate * self._decay[other])
            other.sub_(update.view(other.shape), alpha=own_rate / (1 - first**steps))


def orthogonalised(matrix: Tensor) -> Tensor:
    """`matrix` with its singular values pushed towards 1, by five Newton-Schulz steps.

    The steps run on the small Gram matrix, so that the wide one is multiplied only twice.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T.contiguous()
    a, b, c = NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    gram = matrix @ matrix.T
    total = identity = torch.eye(len(gram), device=gram.device)
    for _ in range(5):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        total, gram = factor @ total, factor @ gram @ factor
    return total @ matrix


def _is_kernel(parameter: Tensor) -> bool:
    return parameter.ndim > 2 and parameter[0, 0].numel() > 1


def _take_gradient(parameter: Tensor) -> Tensor:
    gradient, parameter.grad = parameter.grad, None
    return torch.zeros_like(parameter) if gradient is None else gradient
