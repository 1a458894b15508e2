"""What a training step costs with each method, at the second site and at the tenth."""

import statistics
from collections.abc import Iterator

from benchmarks.data import scenario
from benchmarks.harness import WORK, Figures, Row, stage
from locum.clients.cache import cached_samples
from locum.clients.folder import SiteFolder, SiteSettings
from locum.clients.folder import load as load_stored
from locum.learning.checkpoint import Checkpoint
from locum.learning.device import Device
from locum.learning.patches import Patches
from locum.methods.registry import make_method
from locum.methods.scenario import load
from locum.methods.visiting import Visitor
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Task
from locum.sim.preflight import preflight

METHODS = ("adapters", "ewc", "rw", "lwf", "mib")
SITES = (2, 10)
STEPS, ROUNDS = 20, 5


def method_steps() -> Iterator[Row]:
    ratios = step_ratios()
    for name in METHODS:
        measured = ", ".join(f"{ratios[f'{name} {count}']:.2f} at site {count}" for count in SITES)
        yield Row(f"A step of `{name}`, against `sequential`", measured)


@stage
def step_ratios() -> Figures:
    """Methods take turns, so that all meet the same machine. LwF's cheap warm-up is left out."""
    folder = WORK / "surveys" / "hippocampus"
    found, place = (
        preflight(load(scenario("hippocampus")), folder),
        SiteFolder.in_run(folder, "site"),
    )
    settings = load_stored(place.settings, SiteSettings)
    samples = cached_samples(found.inventories["site"], settings, place, found.plan)["training"]
    tasks = [Task(site=f"site{index}", labels=(1, 2)) for index in range(max(SITES))]

    def visitor(name: str, model: Checkpoint | None, count: int) -> Visitor:
        patches = Patches({tasks[count - 1]: samples}, found.plan, found.recipe, Device.choose())
        method = make_method(MethodChoice(name=name))
        return Visitor(method, model, patches, earlier=tasks[: count - 1], seed=count)

    visitors = {}
    for name in ("sequential", *METHODS):
        model, method = None, make_method(MethodChoice(name=name))
        for count in range(1, len(tasks) + 1):
            if count in SITES:
                visitors[name, count] = visitor(name, model, count)
            guest = visitor(name, model, count)
            weights = guest.train(span=range(100, 103))[0].weights
            memory = model.memory if count > 1 else method.fold({}, guest.measure(weights))
            model = Checkpoint(weights, memory)
    span = range(100, 100 + STEPS)
    rounds = [
        {key: visitor.train(span=span)[1].seconds for key, visitor in visitors.items()}
        for _ in range(ROUNDS)
    ]
    return {
        f"{name} {count}": statistics.median(
            seconds[name, count] / seconds["sequential", count] for seconds in rounds
        )
        for name, count in visitors
    }
