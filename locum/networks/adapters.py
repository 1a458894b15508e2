"""A network whose kernels all sites share, and that each site remixes with an adapter of its own.

A kernel has three axes, or *modes*: its output channels, its *taps* (its positions in space) and
its input channels. An adapter multiplies each by a *mixer*, a square matrix near the identity, and
so moves every weight with a few percent as many numbers.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn
from torch.func import functional_call

from locum.networks.heads import Branched, head_key
from locum.networks.network import Network
from locum.networks.tensors import Tensors, tensors_of
from locum.scenario.fields import Fraction, Settings
from locum.scenario.training import Task

OUTPUT_LAYER = "output_block."
FIRST_CONVOLUTIONS = ("input_block.0.", "input_block.conv1.")


class Mixers(Settings):
    """How an adapter remixes kernels. Records that name none were made with these defaults."""

    budget: Fraction = 0.094
    """An adapter's share of the network's weights. With their names it stays under a tenth."""
    outputs: PositiveFloat = 0.4
    inputs: PositiveFloat = 0.4
    taps: PositiveFloat = 0.2
    """The factor on each kind of mixer. Taps have fewer numbers, so each counts for more."""


class Body(nn.Module):
    """A network without the parts that each site has for itself."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.unet = network  # Stored weights have this name, whatever the network.
        for name in _own_names(tensors_of(network)):
            module, _, attribute = name.rpartition(".")
            setattr(network.get_submodule(module), attribute, None)
        self.kernels = dict(network.named_parameters())

    def forward(self, images: Tensor) -> tuple["Body", Tensor]:
        """Passes the images on. An adapter changes every layer, so sites share no features."""
        return self, images


class Adapter(nn.Module):
    """A site's mixers, biases, norm layers with their statistics, and output layer.

    In Locum's U-Net it also has the first convolution.
    """

    def __init__(self, weights: Mapping[str, Tensor], mixers: Mixers) -> None:
        super().__init__()
        self._factors = mixers
        self.own: dict[str, nn.Parameter] = {}
        self._statistics: list[str] = []
        for name in _own_names(weights):
            copy = weights[name].detach().clone()
            if isinstance(weights[name], nn.Parameter):
                self.own[name] = nn.Parameter(copy)
                self.register_parameter(_parameter_name(name), self.own[name])
            else:
                self._statistics.append(name)
                self.register_buffer(_parameter_name(name), copy)
        self.mixers = {
            key: nn.Parameter(blank) for key, blank in _blank_mixers(weights, mixers.budget)
        }
        for key, parameter in self.mixers.items():
            self.register_parameter(_parameter_name(*key), parameter)
        self._cached_kernels: Tensors = {}

    @property
    def output_layer(self) -> list[nn.Parameter]:
        return [weight for name, weight in self.own.items() if name.startswith(OUTPUT_LAYER)]

    def forward(self, features: tuple[Body, Tensor]) -> Tensor:
        body, images = features
        kernels = self._cached_kernels
        if not kernels:
            with torch.autocast(images.device.type, enabled=False):
                kernels = {
                    name: self._remixed(name, kernel) for name, kernel in body.kernels.items()
                }
        # A frozen network segments thousands of windows with the same kernels.
        if torch.is_inference_mode_enabled() and not self.output_layer[0].requires_grad:
            self._cached_kernels = kernels
        # Batch norm must gather no statistics for a site that is only replayed.
        if body.unet.training != self.training:
            body.train(self.training)
        statistics = {name: self.get_buffer(_parameter_name(name)) for name in self._statistics}
        weights = kernels | self.own | statistics
        logits: Tensor = functional_call(body.unet, weights, images, tie_weights=False)
        return logits

    def _remixed(self, name: str, kernel: Tensor) -> Tensor:
        """Mixes a kernel as (outputs, taps, inputs), which with channels last needs no copy."""
        kernel = kernel.movedim(1, -1)
        mixed = kernel.reshape(len(kernel), -1, kernel.shape[-1])
        if (mixer := self.mixers.get((name, "taps"))) is not None:
            per_output = mixer[:, 0].expand(len(mixed), -1, -1)
            mixed = torch.baddbmm(mixed, per_output, mixed, alpha=self._factors.taps)
        if (mixer := self.mixers.get((name, "inputs"))) is not None:
            rows = mixed.flatten(0, 1)
            mixed = torch.addmm(rows, rows, mixer[:, 0], alpha=self._factors.inputs)
        if (mixer := self.mixers.get((name, "outputs"))) is not None:
            rows = mixed.reshape(len(kernel), -1)
            mixed = torch.addmm(rows, mixer[:, 0], rows, alpha=self._factors.outputs)
        return mixed.reshape(kernel.shape).movedim(-1, 1)


class Adapted(Branched):
    """A body with an adapter per site. Each starts as the network's own parts, mixing nothing."""

    def __init__(self, network: Network, mixers: Mixers, tasks: Sequence[Task], site: str) -> None:
        weights = tensors_of(network)
        super().__init__(Body(network), lambda _: Adapter(weights, mixers), tasks, site)

    def adapter(self, site: str) -> Adapter:
        adapter = self.head(site)
        assert isinstance(adapter, Adapter)
        return adapter


def adapted_weights(plain: Tensors, mixers: Mixers, sites: Iterable[str]) -> Tensors:
    """Converts a plain network's weights to an `Adapted`'s, with the same masks at all `sites`."""
    weights = {
        f"body.unet.{name}": tensor for name, tensor in plain.items() if not _is_own(name, tensor)
    }
    for site in sites:
        adapter = tensors_of(Adapter(plain, mixers))
        weights |= {
            f"heads.{head_key(site)}.{name}": tensor.detach() for name, tensor in adapter.items()
        }
    return weights


def _is_own(name: str, tensor: Tensor) -> bool:
    return tensor.ndim <= 1 or name.startswith((OUTPUT_LAYER, *FIRST_CONVOLUTIONS))


def _own_names(weights: Mapping[str, Tensor]) -> list[str]:
    return sorted(name for name, tensor in weights.items() if _is_own(name, tensor))


def _blank_mixers(
    weights: Mapping[str, Tensor], budget: float
) -> Iterator[tuple[tuple[str, str], Tensor]]:
    """Yields zeroed mixers within the budget, the smallest first."""
    room = budget * sum(tensor.numel() for tensor in weights.values())
    room -= sum(weights[name].numel() for name in _own_names(weights))
    wanted = []
    for name, kernel in weights.items():
        if not _is_own(name, kernel) and kernel.is_floating_point():
            sizes = {"outputs": len(kernel), "inputs": kernel.shape[1]}
            if 3 in kernel.shape[2:]:  # Smaller kernels only resample.
                sizes["taps"] = kernel[0, 0].numel()
            wanted += [(size, mode != "outputs", name, mode) for mode, size in sizes.items()]
    # Of mixers of one size, those of outputs come first.
    for size, _, name, mode in sorted(wanted):
        room -= size**2
        if room >= 0:
            # With three axes it is a kernel to the optimiser, which then uses Muon.
            yield (name, mode), torch.zeros(size, 1, size)


def _parameter_name(*words: str) -> str:
    """Joins words into a parameter's name, which may not contain a dot."""
    return "_".join(words).replace(".", "_")
