"""Beginning a run from another run's version."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.store import ModelStore
from locum.clients.inventory import Inventory
from locum.learning.checkpoint import Checkpoint
from locum.methods.registry import make_method
from locum.networks.tensors import tensors_of
from locum.scenario.schema import Scenario
from locum.scenario.training import NetworkChoice, PlanSettings, Task
from locum.support.errors import Problems, UserError, listing


@dataclass(frozen=True)
class Start:
    provenance: facts.StartedFrom
    planned: facts.PlanFixed
    model: bytes


def start_of(scenario: Scenario, inventories: Mapping[str, Inventory]) -> Start | None:
    """With that run's plan, and its recipe under this scenario's own overrides."""
    if not (origin := scenario.start_from):
        return None
    assert origin.run
    ledger = Ledger.open(origin.run)
    state = ledger.state
    if not (number := origin.version or (state.newest and state.newest.version)):
        raise UserError(f"{origin.run}: has no version to start from. Finish that run first.")
    version = state.version(number)
    provenance = facts.StartedFrom(
        name=state.scenario.name,
        head=ledger.entries[-1].hash,
        signer=ledger.entries[-1].signer,
        version=version.version,
        model=version.model,
        method=state.scenario.method,
        tasks=tuple(map(state.task, version.visited)),
        withheld=tuple(state.withheld_labels(version.version)),
        one_piece=version.one_piece,
        data={
            site: it for step in state.ancestry(version.version) for site, it in step.data.items()
        },
    )
    given = scenario.training.model_dump(exclude_none=True, exclude={"preset"})
    recipe = state.recipe.model_copy(update=given)
    planned = facts.PlanFixed(site=version.site, plan=state.plan, recipe=recipe, traffic=None)
    start = Start(provenance, planned, ModelStore(origin.run).get(version.model))
    causes = _misfits(start, scenario, inventories)
    Problems(f"start_from: {origin.run} {cause}" for cause in causes).raise_if_any()
    return start


def _misfits(
    start: Start, scenario: Scenario, inventories: Mapping[str, Inventory]
) -> Iterator[str]:
    plan, tasks = start.planned.plan, start.provenance.tasks
    if plan.labels != scenario.labels:
        yield f"has the labels {listing(plan.labels)}. List the same, in that order."
        return
    if scenario.plan != PlanSettings():
        yield "brings its own plan. Remove 'plan'."
    given, theirs = scenario.network.model_dump(), plan.network.model_dump()
    if scenario.network != NetworkChoice() and not given.items() <= theirs.items():
        yield f"brings its own network, {plan.network.name}. Remove 'network'."
    method, was = make_method(scenario.method), start.provenance.method
    method.check(plan)
    fits = method.consent != "pooling" and method.own_network == make_method(was).own_network
    if fits:
        ours = tensors_of(method.network(plan, tasks, tasks[-1].site))
        weights, sites = Checkpoint.from_bytes(start.model).weights, [it.site for it in tasks]
        fits = ours.keys() == method.adopt(weights, sites).keys()
        fits = fits and method.reads_like(make_method(was))
    if not fits:
        yield (
            f"holds a model that {scenario.method.name} cannot continue. "
            f"Set 'method' to {was.model_dump()}."
        )
    for task in tasks:
        if (it := inventories.get(task.site)) and task != Task.of(
            task.site, it.labels, plan.labels
        ):
            yield f"knows a site '{task.site}' with other labels. Give yours another name."
