"""Checks every site before any of them trains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from locum.api.origin import Start, start_of
from locum.api.surveys import surveys
from locum.audit.state import State
from locum.clients.checks import leaks_between, misfits, swapped_channels
from locum.clients.folder import SiteFolder
from locum.clients.inventory import Inventory
from locum.methods.registry import make_method, with_defaults
from locum.networks.registry import checked_choice
from locum.scenario.document import Document
from locum.scenario.loading import load_scenario
from locum.scenario.schema import MethodChoice, Scenario, Site
from locum.scenario.timeline import arrivals
from locum.scenario.training import Plan, Recipe
from locum.support.errors import Problems, UserError, listing


@dataclass(frozen=True)
class Preflight:
    inventories: dict[str, Inventory]
    """By site, and for new data by site and date."""
    sites: dict[str, Site]
    plan: Plan
    recipe: Recipe
    start: Start | None


def load(
    scenario: str | Path,
    overrides: Sequence[str] = (),
    *,
    with_data: bool = True,
    recorded: MethodChoice | None = None,
) -> Scenario:
    """What the scenario leaves unsaid about the method is as the run `recorded` it."""

    def resolved(given: Scenario, document: Document) -> MethodChoice:
        choice = given.method
        if recorded and (choice.name == recorded.name or "name" not in choice.model_fields_set):
            choice = MethodChoice(**recorded.model_dump() | (choice.model_extra or {}))
            if make_method(choice, document) == make_method(recorded):
                return recorded  # Without the settings that a later release has added.
        return with_defaults(choice, document)

    resolvers = {"method": resolved, "network": checked_choice}
    loaded = load_scenario(scenario, overrides, resolvers=resolvers, with_data=with_data)
    if not any(site.trains for site in loaded.sites):
        raise UserError(f"{scenario}: has no site that trains. Remove one 'trains: false'.")
    return loaded


def preflight(scenario: Scenario, run: Path, state: State | None = None) -> Preflight:
    """Leaves each site's folder ready for its client. A site that has left is not opened."""
    joined = state.sites if state else {}
    problems = Problems(missing_consent(scenario, state))
    inventories, sites = {}, {}
    for site in arrivals(scenario):
        known = joined.get(site.name)
        if not known or known.presence != "left":
            with problems.gathering():
                found = surveys(
                    site,
                    scenario,
                    SiteFolder.in_run(run, site.name),
                    recorded=known.holdings.labels if known else None,
                    delivered=known.deliveries if known else 0,
                )
                for name, part, inventory in found:
                    inventories[name], sites[name] = inventory, part
    problems.extend([*leaks_between(inventories), *swapped_channels(inventories)])

    planned, start = (state.plan, state.recipe) if state and state.planned else None, None
    first = next(site.name for site in arrivals(scenario) if site.trains)
    with problems.gathering():
        if not planned and (start := start_of(scenario, inventories)):
            planned = start.planned.plan, start.planned.recipe
        if not planned and first in inventories:
            method = make_method(scenario.method)
            planned = method.checked_plan(inventories[first].fingerprint(), scenario)
    if planned:
        for name, inventory in inventories.items():
            problems.extend(misfits(inventory, planned[0], name))
    problems.raise_if_any()
    assert planned
    return Preflight(inventories, sites, *planned, start)


def missing_consent(scenario: Scenario, state: State | None = None) -> Iterator[str]:
    """A site that has joined may withdraw its consent, and the run goes on without its cases."""
    for choice in (scenario.method, *(MethodChoice(name=name) for name in scenario.baselines)):
        consent = make_method(choice).consent
        sites = [it.name for it in scenario.sites if it.trains and consent not in it.shares]
        if state and choice.name in (state.scenario.method.name, *state.scenario.baselines):
            sites = [name for name in sites if name not in state.sites]
        if consent and sites:
            yield (
                f"{choice.name}: moves patient data between sites, and '{consent}' is missing from "
                f"the 'shares' of {listing(sites)}. Add it where the site has agreed, or do "
                f"without {choice.name}."
            )
