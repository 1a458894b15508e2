"""Muon (Jordan et al., 2024) for convolution kernels, and AdamW for all else.

torch.optim's Muon takes only matrices, and its first use imports the compiler.
"""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor, nn

from locum.networks.tensors import Tensors
from locum.scenario.training import Recipe

MOMENTUM = 0.9
ADAM_BETAS = (0.9, 0.99)
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)

Factors = Mapping[nn.Parameter, float]


class Optimiser:
    """A weight that gets no gradient in a step stays as it is, without decay or momentum."""

    def __init__(
        self,
        parameters: Sequence[nn.Parameter],
        recipe: Recipe,
        rates: Mapping[nn.Parameter, float] = {},
        undecayed: Sequence[nn.Parameter] = (),
    ) -> None:
        """`rates` are factors on some parameters' learning rate."""
        rates = dict.fromkeys(parameters, 1.0) | dict(rates)
        decays = {weight: recipe.weight_decay if weight.ndim > 1 else 0.0 for weight in parameters}
        decays |= dict.fromkeys(undecayed, 0.0)
        uses_muon = recipe.optimiser == "muon"
        kernels = [weight for weight in parameters if uses_muon and _is_kernel(weight)]
        others = [weight for weight in parameters if not (uses_muon and _is_kernel(weight))]
        self._parts: list[_Muon | _Adam] = [_Muon(kernels, rates, decays)]
        if others:
            self._parts.append(_Adam(others, rates, decays))

    @property
    def state(self) -> Tensors:
        return {name: tensor for part in self._parts for name, tensor in part.state.items()}

    @torch.no_grad()
    def step(self, rate: float | Tensor) -> None:
        """Apply the gradients, and clear them."""
        for part in self._parts:
            part.step(rate)


class _Muon:
    def __init__(self, kernels: Sequence[nn.Parameter], rates: Factors, decays: Factors) -> None:
        self._rates, self._decays = rates, decays
        self._velocities = {kernel: torch.zeros_like(kernel) for kernel in kernels}
        self.state: Tensors = {
            str(index): velocity for index, velocity in enumerate(self._velocities.values())
        }

    def step(self, rate: float | Tensor) -> None:
        # A kernel without a gradient belongs to a head that this step did not use.
        groups: dict[tuple[torch.Size, float, float], list[nn.Parameter]] = {}
        for kernel in self._velocities:
            if kernel.grad is not None:
                key = kernel.shape, self._rates[kernel], self._decays[kernel]
                groups.setdefault(key, []).append(kernel)
        for (_, factor, decay), kernels in groups.items():
            self._update(kernels, rate * factor, decay)

    def _update(self, kernels: Sequence[nn.Parameter], rate: float | Tensor, decay: float) -> None:
        """Updates kernels of one shape together, since one alone is too little work for a call."""
        gradients = [_take_gradient(kernel) for kernel in kernels]
        velocities = [self._velocities[kernel] for kernel in kernels]
        torch._foreach_lerp_(velocities, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, velocities, MOMENTUM)
        # With channels last, this order of axes needs no shuffling.
        directions = torch.stack([gradient.movedim(1, -1) for gradient in gradients])
        weights = [kernel.movedim(1, -1) for kernel in kernels]
        updates = orthogonalised(directions.flatten(2)).view(directions.shape)
        if decay:
            updates.add_(torch.stack(weights), alpha=decay)
        torch._foreach_sub_(weights, updates.mul_(rate).unbind())


class _Adam:
    """AdamW on one flat vector, since the tensors are many and tiny."""

    def __init__(self, weights: Sequence[nn.Parameter], rates: Factors, decays: Factors) -> None:
        self._weights = weights
        self._rates = _flat(torch.full_like(weight, rates[weight]) for weight in weights)
        self._decays = _flat(torch.full_like(weight, decays[weight]) for weight in weights)
        self._paces = 1 - self._rates.new_tensor(ADAM_BETAS)[:, None]
        self._moments = self._rates.new_zeros(2, len(self._rates))
        # For bias correction: the share of each moving average that is no longer its initial zero.
        self._filled = torch.zeros_like(self._moments)
        self.state: Tensors = {"moments": self._moments, "filled": self._filled}

    def step(self, rate: float | Tensor) -> None:
        gradient = _flat(map(_take_gradient, self._weights))
        is_used = gradient != 0
        paces = self._paces * is_used
        self._moments.lerp_(torch.stack([gradient, gradient.square()]), paces)
        self._filled.addcmul_(1 - self._filled, paces)
        mean, square = self._moments / self._filled.clamp(min=1e-30)
        updates = (mean / (square.sqrt() + 1e-8)).addcmul_(self._decays, _flat(self._weights))
        updates *= self._rates * is_used * rate
        sizes = [weight.numel() for weight in self._weights]
        parts = zip(self._weights, updates.split(sizes), strict=True)
        torch._foreach_sub_([*self._weights], [part.view(weight.shape) for weight, part in parts])


def orthogonalised(matrices: Tensor) -> Tensor:
    """Pushes the singular values of stacked matrices towards 1, by five Newton-Schulz steps.

    The steps run on the small Gram matrices, so that the wide ones are multiplied only twice.
    """
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT.contiguous()
    a, b, c = NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    gram = matrices @ matrices.mT
    total = identity = torch.eye(gram.shape[1], device=gram.device).expand_as(gram)
    for _ in range(5):
        factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
        total = factor @ total
        gram = factor @ gram @ factor
    return total @ matrices


def _is_kernel(parameter: Tensor) -> bool:
    return parameter.ndim > 2 and parameter[0, 0].numel() > 1


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.flatten() for tensor in tensors])


def _take_gradient(parameter: Tensor) -> Tensor:
    gradient = parameter.grad
    parameter.grad = None
    return torch.zeros_like(parameter) if gradient is None else gradient
