"""A few steps of a method on stand-in cases, which show what its visits will cost."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from locum.imaging.geometry import Array
from locum.imaging.preprocessing import Prepared
from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.learning.patches import Patches
from locum.methods.base import Method
from locum.methods.registry import make_method
from locum.methods.visiting import Visitor
from locum.networks.tensors import Tensors, weights_of
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Plan, Recipe, Task
from locum.serving.windows import segment, windows_for

SECONDS_OF_TIMING = 0.7
# Work that takes longer is done just once, since setting it up is then a small part of it.
SLOW_SECONDS = 5
# Beyond this a dry run ends after the first steps, since a method may measure for many more.
SLOW_STEP_SECONDS = 1
# So that the steps that are timed include those that a method takes only now and then.
FEWEST_STEPS = 15


@dataclass(frozen=True)
class Bench:
    """Times training steps and sliding windows for one plan on one device."""

    plan: Plan
    recipe: Recipe
    device: Device

    def seconds_per_step(self, visitor: Visitor) -> float:
        """Time training steps from the middle of a visit, past any warm-up."""
        middle = self.recipe.steps // 2

        def timed(count: int) -> float:
            outcome = visitor.train(span=range(middle, middle + count))[1]
            return outcome.seconds / max(outcome.steps, 1)

        first = timed(1)
        if first > SLOW_SECONDS:
            return first
        second = timed(1)
        count = max(SECONDS_OF_TIMING / second, min(FEWEST_STEPS, SLOW_SECONDS / second))
        return timed(round(count))

    def seconds_per_window(self, method: Method, tasks: Sequence[Task]) -> float:
        """Time segmentation on an image of a few windows, since they are segmented in batches."""
        network = method.network(self.plan, tasks, tasks[-1].site)
        self.device.place(network)
        network.eval().requires_grad_(False)
        windows = max(1, self.device.voxels_per_batch // int(np.prod(self.plan.patch)))
        shape = list(self.plan.patch)
        shape[self.plan.flat_axis or 0] *= windows
        image = _Noise(self.plan.channels, tuple(shape)).image()
        prepared = Prepared(image, tuple(map(slice, [0] * 3, shape)), tuple(shape))
        seconds = _seconds(lambda: segment(network, prepared, self.plan, self.device))
        return seconds / len(windows_for(tuple(shape), self.plan))


class DryArrival:
    """A stand-in `Arrival` that times a few steps of each visit instead of carrying it out.

    The arriving site is that of the last task. `seconds` is what all the visits would take.
    """

    def __init__(self, bench: Bench, method: Method, tasks: Sequence[Task]) -> None:
        self._bench, self._method, self._tasks = bench, method, tasks
        self._timed: dict[tuple[str, str], tuple[float, Checkpoint]] = {}
        self.site = tasks[-1].site
        self.earlier = tuple(task.site for task in tasks[:-1])
        self.online: Mapping[str, int] = {task.site: 1 for task in tasks}
        self.steps = bench.recipe.steps
        self.seconds = 0.0

    def train(
        self,
        model: Checkpoint | None,
        *,
        at: str | None = None,
        method: MethodChoice | None = None,
        steps: int | None = None,
        span: range | None = None,
    ) -> Checkpoint:
        site = at or self.site
        key = site, repr(method)
        if key not in self._timed:
            visitor = self._visitor(make_method(method) if method else self._method, model, site)
            pace = self._bench.seconds_per_step(visitor)
            weights = weights_of(visitor.network)
            measured = {} if pace > SLOW_STEP_SECONDS else visitor.measure(weights)
            self._timed[key] = pace, Checkpoint(weights, measured)
        pace, trained = self._timed[key]
        self.seconds += pace * (len(span) if span else steps or self.steps)
        return trained

    def observe(self, weights: Tensors) -> None:
        pass

    def _visitor(self, method: Method, model: Checkpoint | None, site: str) -> Visitor:
        plan, recipe, device = self._bench.plan, self._bench.recipe, self._bench.device
        task = next(task for task in self._tasks if task.site == site)
        cases = {task: [_Noise(plan.channels, plan.patch)]}
        # Once this site has trained in its turn, the model has its parts.
        learnt = self._tasks if self._timed else self._tasks[:-1]
        earlier = learnt if model else ()
        # A plateau's checks are rare in a real visit, and would fill a few steps' time.
        steady = recipe.model_copy(update={"schedule": "linear"})
        patches = Patches(cases, plan, steady, device, validation=cases)
        return Visitor(method, model, patches, earlier=earlier, seed=0)


class _Noise:
    """A stand-in case: random voxels, all of them background."""

    def __init__(self, channels: int, shape: tuple[int, ...]) -> None:
        self._image = np.random.default_rng(0).normal(size=(channels, *shape)).astype(np.float16)

    def image(self) -> Array:
        return self._image

    def labels(self) -> Array:
        return np.zeros(self._image.shape[1:], np.uint8)

    def landmarks(self) -> Array:
        return np.zeros((0, 0, 3), int)

    def unknown(self) -> Array:
        return np.zeros(0, int)


def _seconds(work: Callable[[], object]) -> float:
    """Time `work` by the fastest of up to three calls.

    The first call sets kernels up, so it counts only if it is too slow to repeat.
    """
    times: list[float] = []
    while len(times) < 3 and sum(times) < SLOW_SECONDS:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
