"""Checks every site before any of them trains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from locum.audit.state import State
from locum.clients.checks import leaks_between, misfits, swapped_channels
from locum.clients.folder import SiteFolder, SiteSettings
from locum.clients.inventory import Inventory
from locum.clients.survey import survey
from locum.errors import Problems, listing
from locum.methods.registry import make_method, with_defaults
from locum.scenario.loading import load_scenario
from locum.scenario.schema import MethodChoice, Scenario, Site
from locum.scenario.source import Source
from locum.scenario.timeline import arrivals
from locum.scenario.training import Plan, Recipe
from locum.sim.sites import simulate


@dataclass(frozen=True)
class Preflight:
    inventories: dict[str, Inventory]
    plan: Plan
    recipe: Recipe


def load(scenario: str | Path, overrides: Sequence[str] = ()) -> Scenario:
    return load_scenario(scenario, overrides, resolve_method=with_defaults)


def preflight(scenario: Scenario, run: Path, state: State | None = None) -> Preflight:
    """Leaves each site's folder ready for its client. A site that has left is not opened."""
    joined = state.sites if state else {}
    problems = Problems(missing_consent(scenario))
    inventories = {}
    for site in arrivals(scenario):
        known = joined.get(site.name)
        if not known or known.online:
            with problems.gathering():
                recorded = known.holdings.digest if known else None
                inventories[site.name] = _survey(site, scenario, run, recorded)
    problems.extend([*leaks_between(inventories), *swapped_channels(inventories)])

    planned = (state.plan, state.recipe) if state and state.planned else None
    first = next(site.name for site in arrivals(scenario) if site.trains)
    with problems.gathering():
        if not planned and first in inventories:
            planned = make_method(scenario.method).plan(inventories[first].fingerprint(), scenario)
    if planned:
        for name, inventory in inventories.items():
            problems.extend(misfits(inventory, planned[0], name))
    problems.raise_if_any()
    assert planned
    return Preflight(inventories, *planned)


def missing_consent(scenario: Scenario) -> Iterator[str]:
    for choice in (scenario.method, *(MethodChoice(name=name) for name in scenario.baselines)):
        consent = make_method(choice).consent
        sites = [it.name for it in scenario.sites if it.trains and consent not in it.shares]
        if consent and sites:
            yield (
                f"{choice.name}: moves patient data between sites, and '{consent}' is missing from "
                f"the 'shares' of {listing(sites)}. Add it where the site has agreed, or do "
                f"without {choice.name}."
            )


def _survey(site: Site, scenario: Scenario, run: Path, recorded: str | None) -> Inventory:
    folder = SiteFolder.in_run(run, site.name)
    source = Source(**site.model_dump(include=set(Source.model_fields)))
    settings = SiteSettings(
        name=site.name,
        source=simulate(site, scenario, folder.simulated) if site.simulate else source,
        labels=scenario.labels,
        split_seed=scenario.split_seed,
    )
    return survey(settings, folder, recorded=recorded)
