"""Checks every site before any of them trains."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from locum.audit.facts import PlanFixed
from locum.audit.state import State
from locum.clients.arrivals import surveys
from locum.clients.checks import leaks_between, misfits, swapped_channels, vanishing_labels
from locum.clients.folder import SiteFolder
from locum.clients.inventory import Inventory
from locum.clients.split import Split
from locum.methods.registry import make_method
from locum.methods.scenario import missing_consent
from locum.scenario.schema import Scenario, Site
from locum.scenario.timeline import arrivals
from locum.scenario.training import Plan, Recipe
from locum.server.origin import Start, start_of
from locum.sim.sites import simulate, simulate_stream
from locum.support.errors import Problems


@dataclass(frozen=True)
class Preflight:
    """What the checks before a run found, and the plan that the run will use."""

    inventories: dict[str, Inventory]
    """They are keyed by site, and for new data by site and date."""
    sites: dict[str, Site]
    plan: Plan
    recipe: Recipe
    start: Start | None


def preflight(scenario: Scenario, run: Path, state: State | None = None) -> Preflight:
    """Check each site, and prepare its folder for its client. A site that has left is skipped."""
    joined = state.sites if state else {}
    problems = Problems(missing_consent(scenario, state))
    inventories, sites = {}, {}
    splits: list[Split] = []
    for site in arrivals(scenario):
        known, folder = joined.get(site.name), SiteFolder.in_run(run, site.name)
        if not known or known.presence != "left":
            with problems.gathering():
                found = surveys(
                    site,
                    scenario,
                    folder,
                    simulate,
                    recorded=known.holdings.labels if known else None,
                    delivered=known.deliveries if known else 0,
                    neighbours=splits,
                )
                for name, part, inventory in found:
                    inventories[name], sites[name] = inventory, part
                splits.append(Split.read(folder.split))
                if scenario.stream_at(site.name):
                    simulate_stream(site, scenario, folder, inventories[site.name])
    problems.extend([*leaks_between(inventories), *swapped_channels(inventories)])

    planned = state.planned if state else None
    start = None
    if not planned:
        with problems.gathering():
            planned, start = plan_and_start(scenario, inventories)
    if planned:
        for name, inventory in inventories.items():
            problems.extend(misfits(inventory, planned.plan, name))
            if name not in joined:
                problems.extend(vanishing_labels(inventory, planned.plan, name))
    problems.raise_if_any()
    assert planned
    return Preflight(inventories, sites, planned.plan, planned.recipe, start)


def plan_and_start(
    scenario: Scenario, inventories: Mapping[str, Inventory]
) -> tuple[PlanFixed | None, Start | None]:
    """Returns the plan, and the model that the scenario starts from, if any.

    The plan is that model's, or else the first training site's. An unreadable site gives None.
    """
    annotated = {name: inventory.labels for name, inventory in inventories.items()}
    if start := start_of(scenario, annotated):
        return start.planned, start
    first = next(site.name for site in arrivals(scenario) if site.trains)
    if first not in inventories:
        return None, None
    method = make_method(scenario.method)
    plan, recipe = method.checked_plan(inventories[first].fingerprint(), scenario)
    return PlanFixed(site=first, plan=plan, recipe=recipe, traffic=None), None
