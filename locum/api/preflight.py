"""Checks every site before any of them trains."""

import shutil
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from locum.api.origin import Start, start_of
from locum.audit.site_state import SiteState
from locum.audit.state import State
from locum.clients import folder as folders
from locum.clients.checks import leaks_between, misfits, swapped_channels
from locum.clients.folder import SiteFolder, SiteSettings
from locum.clients.inventory import Inventory
from locum.clients.split import Split
from locum.clients.survey import survey
from locum.errors import Problems, UserError, listing
from locum.imaging.case import Subset
from locum.methods.registry import make_method, with_defaults
from locum.scenario.loading import load_scenario
from locum.scenario.schema import MethodChoice, Scenario, Site
from locum.scenario.source import Source
from locum.scenario.timeline import arrivals, timeline
from locum.scenario.training import Plan, Recipe
from locum.sim.sites import simulate


@dataclass(frozen=True)
class Preflight:
    inventories: dict[str, Inventory]
    """By site, and for new data by site and date."""
    sites: dict[str, Site]
    plan: Plan
    recipe: Recipe
    start: Start | None


def load(scenario: str | Path, overrides: Sequence[str] = ()) -> Scenario:
    return load_scenario(scenario, overrides, resolve_method=with_defaults)


def preflight(scenario: Scenario, run: Path, state: State | None = None) -> Preflight:
    """Leaves each site's folder ready for its client. A site that has left is not opened."""
    joined = state.sites if state else {}
    problems = Problems(missing_consent(scenario, joined))
    inventories, sites = {}, {}
    for site in arrivals(scenario):
        known = joined.get(site.name)
        if not known or known.presence != "left":
            with problems.gathering():
                folder = SiteFolder.in_run(run, site.name)
                for name, part, inventory in _surveys(site, scenario, folder, known):
                    inventories[name], sites[name] = inventory, part
    problems.extend([*leaks_between(inventories), *swapped_channels(inventories)])

    planned, start = (state.plan, state.recipe) if state and state.planned else None, None
    first = next(site.name for site in arrivals(scenario) if site.trains)
    with problems.gathering():
        if not planned and (start := start_of(scenario, inventories)):
            planned = start.planned.plan, start.planned.recipe
        if not planned and first in inventories:
            planned = make_method(scenario.method).plan(inventories[first].fingerprint(), scenario)
    if planned:
        for name, inventory in inventories.items():
            problems.extend(misfits(inventory, planned[0], name))
    problems.raise_if_any()
    assert planned
    return Preflight(inventories, sites, *planned, start)


def missing_consent(scenario: Scenario, joined: Collection[str] = ()) -> Iterator[str]:
    """A site that has joined may withdraw its consent, and the run goes on without its cases."""
    for choice in (scenario.method, *(MethodChoice(name=name) for name in scenario.baselines)):
        consent = make_method(choice).consent
        sites = [it.name for it in scenario.sites if it.trains and consent not in it.shares]
        if consent and (sites := [name for name in sites if name not in joined]):
            yield (
                f"{choice.name}: moves patient data between sites, and '{consent}' is missing from "
                f"the 'shares' of {listing(sites)}. Add it where the site has agreed, or do "
                f"without {choice.name}."
            )


def _surveys(
    site: Site, scenario: Scenario, folder: SiteFolder, known: SiteState | None
) -> Iterator[tuple[str, Site, Inventory]]:
    """Of what the site joins with, and of each arrival of new data."""
    shutil.rmtree(folder.borrowed, ignore_errors=True)  # A crash may have left others' cases.
    events = [
        it.event for it in timeline(scenario) if (it.site, it.action) == (site.name, "new_data")
    ]
    patients: dict[str, Subset] | None = None
    for number, event in enumerate([None, *events]):
        place = folder.delivery(number)
        if event and not event.delivered:
            shutil.rmtree(place.path, ignore_errors=True)
            continue
        part = site.after(event) if event else site
        source = Source(**part.model_dump(include=set(Source.model_fields)))
        settings = SiteSettings(
            name=site.name,
            source=simulate(part, scenario, place.simulated, number) if part.simulate else source,
            labels=scenario.labels,
            split_seed=scenario.split_seed,
        )
        recorded = known.holdings.labels if known and number <= known.deliveries else None
        inventory = survey(settings, place, recorded=recorded, earlier=patients)
        if not event:
            labels = list(inventory.labels)
        elif set(inventory.labels) != set(labels):
            raise UserError(
                f"{settings.source.data}: annotates {listing(inventory.labels)}, and site "
                f"'{site.name}' {listing(labels)}. Map the same labels, or add it as another site."
            )
        patients = (patients or {}) | folders.load(place.split, Split).patients
        yield site.name + (f" from {event.date}" if event else ""), part, inventory
