"""Begins a run's record, from scratch or from another run's version."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from locum import __version__
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.recorded_scenario import RecordedScenario
from locum.learning.checkpoint import Checkpoint
from locum.methods.registry import make_method
from locum.networks.tensors import tensors_of
from locum.scenario.amendment import amendments
from locum.scenario.schema import Scenario
from locum.scenario.training import PlanSettings, Task
from locum.support.errors import Problems, UserError, listing
from locum.support.users import current_user


@dataclass(frozen=True)
class Start:
    """What a run takes over from another run's version."""

    provenance: facts.StartedFrom
    planned: facts.PlanFixed
    model: bytes


def record(ledger: Ledger, scenario: Scenario, start: Start | None) -> None:
    """Begin a ledger, or amend it. Each step is skipped if it is on record."""
    user, stored = current_user(), RecordedScenario.of(scenario)
    if not ledger.entries:
        ledger.append(facts.RunStarted(scenario=stored, locum=__version__, user=user))
    elif stored != RecordedScenario.of(ledger.state.scenario):
        changes = tuple(amendments(ledger.state.scenario, stored.restored()))
        ledger.append(facts.ScenarioAmended(scenario=stored, changes=changes, user=user))
    if start and not ledger.state.planned:
        ModelStore(ledger.run).put(start.model)
        ledger.append(start.provenance)
        ledger.append(start.planned)


def start_of(scenario: Scenario, annotated: Mapping[str, Container[str]]) -> Start | None:
    """Loads the version that `start_from` names. Returns None if the scenario names none.

    The plan is that run's, and so is the recipe, except where this scenario overrides it.
    `annotated` has the labels of each site that is known already.
    """
    if not (origin := scenario.start_from):
        return None
    assert origin.run
    ledger = Ledger.open(origin.run)
    state = ledger.state
    number = origin.version or (state.newest.version if state.newest else None)
    if not number:
        raise UserError(f"{origin.run}: has no version to start from. Finish that run first.")
    version = state.version(number)
    ancestry = state.ancestry(version.version)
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
        data={site: digest for ancestor in ancestry for site, digest in ancestor.data.items()},
    )
    given = scenario.training.model_dump(exclude_none=True, exclude={"preset"})
    recipe = state.recipe.model_copy(update=given)
    planned = facts.PlanFixed(site=version.site, plan=state.plan, recipe=recipe, traffic=None)
    start = Start(provenance, planned, ModelStore(origin.run).get(version.model))
    causes = _misfits(start, scenario, annotated)
    Problems(f"start_from: {origin.run} {cause}" for cause in causes).raise_if_any()
    return start


def _misfits(
    start: Start, scenario: Scenario, annotated: Mapping[str, Container[str]]
) -> Iterator[str]:
    """Yields each reason why the scenario cannot continue from this start."""
    plan, tasks = start.planned.plan, start.provenance.tasks
    if plan.labels != scenario.labels:
        yield f"has the labels {listing(plan.labels)}. List the same, in that order."
        return
    if plan.overlapping != scenario.overlapping:
        yield f"has 'overlapping' {str(plan.overlapping).lower()}. Set the same."
    if scenario.plan != PlanSettings():
        yield "brings its own plan. Remove 'plan'."
    given, theirs = scenario.network.model_dump(), plan.network.model_dump()
    if scenario.network.model_fields_set and not given.items() <= theirs.items():
        yield f"brings its own network, {plan.network.name}. Remove 'network'."
    method = make_method(scenario.method)
    their_method = start.provenance.method
    method.check_scenario(scenario)
    method.check(plan)
    fits = not method.pools and method.own_network == make_method(their_method).own_network
    if fits:
        ours = tensors_of(method.network(plan, tasks, tasks[-1].site))
        weights = Checkpoint.from_bytes(start.model).weights
        sites = [task.site for task in tasks]
        fits = ours.keys() == method.adopt(weights, sites).keys()
        fits = fits and method.reads_like(make_method(their_method))
    if not fits:
        yield (
            f"holds a model that {scenario.method.name} cannot continue. "
            f"Set 'method' to {their_method.model_dump()}."
        )
    for task in tasks:
        labels = annotated.get(task.site)
        if labels and task != Task.of(task.site, labels, plan.labels):
            yield f"knows a site '{task.site}' with other labels. Give yours another name."
