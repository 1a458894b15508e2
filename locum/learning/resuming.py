"""A visit's progress on disk, from which it resumes as if it had never stopped."""

import time
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel

from locum.learning.patches import Position, Stream
from locum.networks.tensors import Tensors, copy_into
from locum.support.files import write_durably

SECONDS_BETWEEN_SAVES = 60.0
DROPOUT_STATE = "torch_random"
GPU_DROPOUT_STATE = "gpu_random"


class _Progress(BaseModel):
    step: int = 0
    random: dict[str, Any] = {}
    positions: dict[str, Position] = {}


class ResumeFile:
    """Saves and restores a visit's stream and `live` tensors: those that training changes."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._saved = time.monotonic()
        self._progress = _Progress()
        if path.exists():
            with safetensors.safe_open(path, "pt") as file:
                self._progress = _Progress.model_validate_json(file.metadata()["place"])

    @property
    def step(self) -> int:
        """The next step to take."""
        return self._progress.step

    def restore(self, live: Tensors, stream: Stream) -> None:
        if self.step:
            saved = safetensors.torch.load(self._path.read_bytes())
            torch.set_rng_state(saved.pop(DROPOUT_STATE))
            # A visit may resume on another kind of device than it stopped on.
            device, gpu_state = stream.patches.device, saved.pop(GPU_DROPOUT_STATE, None)
            if device.is_gpu and gpu_state is not None:
                torch.cuda.set_rng_state(gpu_state, device.where)
            copy_into(live, saved)
            stream.random.bit_generator.state = self._progress.random
            stream.positions = self._progress.positions

    def save_if_due(self, step: int, live: Tensors, stream: Stream) -> None:
        if time.monotonic() - self._saved >= SECONDS_BETWEEN_SAVES:
            random = dict(stream.random.bit_generator.state)
            progress = _Progress(step=step, random=random, positions=stream.positions)
            tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in live.items()}
            tensors[DROPOUT_STATE] = torch.get_rng_state()
            if (device := stream.patches.device).is_gpu:
                tensors[GPU_DROPOUT_STATE] = torch.cuda.get_rng_state(device.where)
            content = safetensors.torch.save(tensors, {"place": progress.model_dump_json()})
            write_durably(self._path, content)
            self._saved = time.monotonic()
