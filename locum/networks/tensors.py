"""A network's parameters and buffers, as dictionaries by name."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

Tensors = dict[str, Tensor]


def tensors_of(network: nn.Module) -> Tensors:
    return {**dict(network.named_parameters()), **dict(network.named_buffers())}


def weights_of(network: nn.Module) -> Tensors:
    return {
        name: tensor.detach().to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, tensor in tensors_of(network).items()
    }


def load_weights(network: nn.Module, weights: Mapping[str, Tensor]) -> None:
    copy_into(tensors_of(network), weights)


@torch.no_grad()
def copy_into(tensors: Tensors, values: Mapping[str, Tensor]) -> None:
    if tensors.keys() != values.keys():
        raise ValueError(f"the weights are another network's: {tensors.keys() ^ values.keys()}")
    for name, tensor in tensors.items():
        tensor.copy_(values[name])


def prefixed(**parts: Tensors) -> Tensors:
    """Merges dictionaries into one, with keys of the form 'part/name'."""
    return {
        f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()
    }


def by_prefix(tensors: Tensors) -> dict[str, Tensors]:
    parts: dict[str, Tensors] = {}
    for key, tensor in sorted(tensors.items()):
        part, _, name = key.partition("/")
        parts.setdefault(part, {})[name] = tensor
    return parts
