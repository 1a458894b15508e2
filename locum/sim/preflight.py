"""Checks every site before any of them trains."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from locum.audit.facts import PlanFixed
from locum.audit.state import State
from locum.clients.arrivals import surveys
from locum.clients.checks import leaks_between, misfits, swapped_channels
from locum.clients.folder import SiteFolder
from locum.clients.inventory import Inventory
from locum.methods.registry import make_method
from locum.methods.scenario import missing_consent
from locum.scenario.schema import Scenario, Site
from locum.scenario.timeline import arrivals
from locum.scenario.training import Plan, Recipe
from locum.server.origin import Start, start_of
from locum.sim.sites import simulate
from locum.support.errors import Problems


@dataclass(frozen=True)
class Preflight:
    inventories: dict[str, Inventory]
    """By site, and for new data by site and date."""
    sites: dict[str, Site]
    plan: Plan
    recipe: Recipe
    start: Start | None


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
                    simulate,
                    recorded=known.holdings.labels if known else None,
                    delivered=known.deliveries if known else 0,
                )
                for name, part, inventory in found:
                    inventories[name], sites[name] = inventory, part
    problems.extend([*leaks_between(inventories), *swapped_channels(inventories)])

    planned, start = state.planned if state else None, None
    if not planned:
        with problems.gathering():
            planned, start = planned_for(scenario, inventories)
    if planned:
        for name, inventory in inventories.items():
            problems.extend(misfits(inventory, planned.plan, name))
    problems.raise_if_any()
    assert planned
    return Preflight(inventories, sites, planned.plan, planned.recipe, start)


def planned_for(
    scenario: Scenario, inventories: Mapping[str, Inventory]
) -> tuple[PlanFixed | None, Start | None]:
    """The plan of the run that it starts from, or else of its first site, if that is readable."""
    annotated = {name: inventory.labels for name, inventory in inventories.items()}
    if start := start_of(scenario, annotated):
        return start.planned, start
    first = next(site.name for site in arrivals(scenario) if site.trains)
    if first not in inventories:
        return None, None
    method = make_method(scenario.method)
    plan, recipe = method.checked_plan(inventories[first].fingerprint(), scenario)
    return PlanFixed(site=first, plan=plan, recipe=recipe, traffic=None), None
