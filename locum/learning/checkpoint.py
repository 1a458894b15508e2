"""A version's content, as one safetensors file."""

from dataclasses import dataclass, field

import safetensors.torch

from locum.learning.network import Tensors

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    weights: Tensors
    memory: Tensors = field(default_factory=dict)
    """What the method remembers."""

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        parts: dict[str, Tensors] = {"weights": {}, "memory": {}}
        for key, tensor in sorted(safetensors.torch.load(content).items()):
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        return cls(**parts)

    def to_bytes(self) -> bytes:
        tensors = {
            f"{part}/{name}": tensor.cpu().contiguous()
            for part, named in (("weights", self.weights), ("memory", self.memory))
            for name, tensor in named.items()
        }
        # One key only: several would be written in an order that changes the hash at random.
        return safetensors.torch.save(tensors, {"locum_format": str(FORMAT)})

    def is_finite(self) -> bool:
        tensors = (*self.weights.values(), *self.memory.values())
        return all(bool(tensor.isfinite().all()) for tensor in tensors)
