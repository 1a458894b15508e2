"""Check a scenario without training, and say what a run would do."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from locum.api.preflight import Preflight, load, preflight
from locum.imaging.preprocessing import resampled_shape
from locum.learning.device import Device
from locum.learning.inference import windows_for
from locum.learning.loss import segmentation_loss
from locum.learning.optimiser import Optimiser
from locum.methods.registry import make_method
from locum.scenario.schema import Scenario
from locum.scenario.timeline import timeline
from locum.scenario.training import Task

SECONDS_OF_TIMING = 0.5


@dataclass(frozen=True)
class Checked:
    scenario: Scenario
    found: Preflight
    device: str
    seconds: float
    """Expected for training and scoring, from timing the planned network on this machine."""


def check(scenario: str | Path, *, overrides: Sequence[str] = (), device: str = "auto") -> Checked:
    loaded = load(scenario, overrides)
    Device.choose(device)
    with TemporaryDirectory(prefix="locum-") as scratch:
        found = preflight(loaded, Path(scratch))
    where = Device.choose(device, found.recipe.precision)
    return Checked(loaded, found, where.description()["device"], _expected(loaded, found, where))


def _expected(scenario: Scenario, found: Preflight, device: Device) -> float:
    plan, recipe = found.plan, found.recipe
    first = next(iter(found.inventories))
    task = Task(site=first, labels=tuple(range(1, len(plan.labels) + 1)))
    network = make_method(scenario.method).network(plan, [task], first)
    device.place(network)
    optimiser = Optimiser(list(network.parameters()), recipe)
    patch = [plan.patch[axis] for axis in plan.network_axes]
    images = torch.randn(recipe.batch_size, plan.channels, *patch, device=device.where)

    def step() -> None:
        loss = segmentation_loss(
            device.run(network, images), (images[:, 0] > 0).byte(), task.labels
        )
        loss.backward()
        optimiser.step(0.0)
        loss.item()

    @torch.inference_mode()
    def window() -> None:
        device.run(network, images[:1]).sum().item()

    windows = {
        name: sum(
            len(windows_for(resampled_shape(it.cropped_shape, it.spacing, plan.spacing), plan))
            for it in inventory.measurements("validation", "test")
        )
        for name, inventory in found.inventories.items()
    }
    online: set[str] = set()
    visits = scored = 0
    for day, action, site, _ in timeline(scenario):
        if action in ("leaves", "offline"):
            online.discard(site)
        elif action in ("joins", "online", "new_data"):
            online.add(site)
            windows[site] += windows.get(f"{site} from {day}", 0) * (action == "new_data")
            trains = action != "online" and scenario.site(site).trains
            scored += windows[site] * bool(visits) + trains * sum(windows[it] for it in online)
            visits += trains
    visits *= 1 + len(scenario.baselines)
    return visits * recipe.steps * _seconds(step) + scored * _seconds(window)


def _seconds(work: Callable[[], None]) -> float:
    """The first call sets kernels up, so it counts only if it is too slow to repeat."""
    times: list[float] = []
    while sum(times) < SECONDS_OF_TIMING or (len(times) < 2 and times[0] < 10):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
