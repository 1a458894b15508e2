"""A training step as one CUDA graph.

A small network's step is a thousand short kernels, and a GPU runs them faster than Python can ask
for them. So each variant of a step is recorded once, and from then on launched as a whole.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import NamedTuple

import torch
from torch import Tensor

from locum.learning.patches import Batch

# Libraries choose their kernels and set up their memory first, which must not be recorded.
STEPS_BEFORE_RECORDING = 2
# A larger batch keeps the GPU busy as it is, and a recording would only cost memory.
MOST_VOXELS = 2**20

Step = Callable[[Batch, int], Tensor]
"""A function that learns from a batch, given the step's number, and returns the loss."""


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch
    loss: Tensor


class Recorder:
    def __init__(self, step: Step, where: torch.device) -> None:
        self._step = step
        self._stream = torch.cuda.Stream(where)
        self._memory = torch.cuda.graph_pool_handle()
        self._taken: Counter[Hashable] = Counter()
        self._recordings: dict[Hashable, _Recording] = {}

    def take(self, batch: Batch, number: int, variant: Hashable) -> Tensor:
        """Takes a step, and returns its loss, which the next step may overwrite.

        Steps of one `variant` must run the same operations on their batches.
        """
        key = variant, batch.task
        self._taken[key] += 1
        main = torch.cuda.current_stream(self._stream.device)
        self._stream.wait_stream(main)
        with torch.cuda.stream(self._stream):
            if self._taken[key] <= STEPS_BEFORE_RECORDING:
                loss = self._step(batch, number)
            else:
                loss = self._replayed(key, batch, number)
        main.wait_stream(self._stream)
        return loss

    def _replayed(self, key: Hashable, batch: Batch, number: int) -> Tensor:
        if key not in self._recordings:
            graph = torch.cuda.CUDAGraph()
            inputs = Batch(batch.images.clone(), batch.labels.clone(), batch.task)
            with torch.cuda.graph(graph, self._memory, self._stream, "thread_local"):
                self._recordings[key] = _Recording(graph, inputs, self._step(inputs, number))
        recording = self._recordings[key]
        recording.batch.images.copy_(batch.images)
        recording.batch.labels.copy_(batch.labels)
        recording.graph.replay()
        return recording.loss
