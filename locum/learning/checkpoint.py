"""The weights and memory of a model version, as one safetensors file."""

import json
from dataclasses import dataclass, field

import safetensors.torch

from locum.audit.stored import refuse_newer
from locum.networks.tensors import Tensors, by_prefix, prefixed

FORMAT = 1
"""The format's number. It fixes what the plan leaves unsaid about how weights give a mask."""


@dataclass(frozen=True)
class Checkpoint:
    weights: Tensors
    memory: Tensors = field(default_factory=dict)
    """What the method carries from visit to visit, such as EWC's Fisher information."""
    snapshots: Tensors = field(default_factory=dict)
    """Weights from during a visit, under 'step/name'. Only a site's reply has them."""

    @classmethod
    def from_bytes(cls, content: bytes) -> "Checkpoint":
        # safetensors reads metadata only from a file. Its header is JSON, after its length.
        tensors = safetensors.torch.load(content)
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        refuse_newer(
            "The model", int(header.get("__metadata__", {}).get("locum_format", 1)), FORMAT
        )
        return cls(**by_prefix(tensors))

    def to_bytes(self) -> bytes:
        tensors = {key: tensor.cpu().contiguous() for key, tensor in prefixed(**vars(self)).items()}
        # One key only: several would be written in an order that changes the hash at random.
        return safetensors.torch.save(tensors, {"locum_format": str(FORMAT)})

    def is_finite(self) -> bool:
        tensors = (*self.weights.values(), *self.memory.values())
        return all(bool(tensor.isfinite().all()) for tensor in tensors)
