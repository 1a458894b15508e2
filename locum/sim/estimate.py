"""How long a run will train and score, from a dry run of its method on this machine."""

from collections.abc import Iterator, Sequence
from functools import cache

from locum.imaging.preprocessing import resampled_shape
from locum.learning.device import Device
from locum.methods.base import Method
from locum.methods.registry import make_method
from locum.networks.heads import routes
from locum.scenario.schema import MethodChoice, Scenario
from locum.scenario.timeline import timeline
from locum.scenario.training import Task, in_order
from locum.serving.windows import windows_for
from locum.sim.dry_run import SLOW_STEP_SECONDS, Bench, DryArrival
from locum.sim.preflight import Preflight


def expected_seconds(scenario: Scenario, found: Preflight, device: Device) -> float:
    bench = Bench(found.plan, found.recipe, device)
    method = make_method(scenario.method)
    turns = list(_turns(scenario, found))
    trainers = list(dict.fromkeys(task for task, _ in turns if task))
    visits = sum(task is not None for task, _ in turns)
    first, later = _visit_seconds(bench, method, trainers)

    @cache
    def window_seconds(heads: tuple[Task, ...]) -> float:
        return bench.seconds_per_window(method, heads)

    # A mask takes a head for each set of labels, and any sites with those sets would cost as much.
    task_by_labels = {task.labels: task for task in reversed(trainers)}
    visited: tuple[Task, ...] = ()
    scoring = 0.0
    for task, windows in turns:
        visited = in_order(visited, [task]) if task else visited
        used = routes(visited, visited[-1].site)
        heads = tuple(task_by_labels[head.labels] for head in visited if head.site in used)
        scoring += windows * window_seconds(heads)
    # Each baseline has as many steps as the run. All but a pooled one are scored after each visit.
    references = sum(not make_method(MethodChoice(name=name)).pools for name in scenario.baselines)
    baselines = len(scenario.baselines) * visits * first
    baselines += references * sum(windows for _, windows in turns) * window_seconds((trainers[0],))
    return first + (visits - 1) * later + scoring + baselines


def _visit_seconds(bench: Bench, method: Method, trainers: Sequence[Task]) -> tuple[float, float]:
    """Returns the seconds that the first visit takes, and those that a later one takes."""
    first = DryArrival(bench, method, trainers[:1])
    model = method.conduct(first, None)
    is_slow = first.seconds > SLOW_STEP_SECONDS * first.steps
    if len(trainers) == 1 or is_slow or method.pools:
        return first.seconds, first.seconds
    later = DryArrival(bench, method, trainers[:2])
    method.conduct(later, model)
    return first.seconds, later.seconds


def _turns(scenario: Scenario, found: Preflight) -> Iterator[tuple[Task | None, int]]:
    """Yields each turn's task, or None if nobody trains, and the windows then segmented."""
    plan = found.plan
    windows = {
        name: sum(
            len(windows_for(resampled_shape(case.cropped_shape, case.spacing, plan.spacing), plan))
            for case in inventory.measurements("validation", "test")
        )
        for name, inventory in found.inventories.items()
    }
    online: set[str] = set()
    has_model = False
    for day, action, site, _ in timeline(scenario):
        if action in ("leaves", "offline"):
            online.discard(site)
        elif action in ("joins", "online", "new_data") and site in windows:
            online.add(site)
            if action == "new_data":
                windows[site] += windows.get(f"{site} from {day}", 0)
            if has_model:
                yield None, windows[site]
            if action != "online" and scenario.site(site).trains:
                has_model = True
                task = Task.of(site, found.inventories[site].labels, plan.labels)
                yield task, sum(windows[name] for name in online)
