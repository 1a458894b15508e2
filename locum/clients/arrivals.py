"""Leaves a site's folder ready for its client."""

import shutil
from collections.abc import Callable, Collection, Iterator, Sequence

from locum.clients.folder import ANSWER, SiteFolder, SiteSettings, load
from locum.clients.inventory import Inventory
from locum.clients.split import Split
from locum.clients.survey import survey
from locum.imaging.case import Subset
from locum.scenario.schema import Scenario, Site
from locum.scenario.source import Source
from locum.scenario.timeline import timeline
from locum.support.errors import UserError, listing

Simulator = Callable[[Site, Scenario, SiteFolder, int], Source]
"""A function that writes the cases of a site that has `simulate`, and returns where they are."""


def surveys(
    site: Site,
    scenario: Scenario,
    folder: SiteFolder,
    simulate: Simulator,
    *,
    recorded: Collection[str] | None = None,
    delivered: int = 0,
    neighbours: Sequence[Split] = (),
) -> Iterator[tuple[str, Site, Inventory]]:
    """Surveys the cases that the site joins with, and then each arrival of new data.

    If the site is on record, `recorded` are its labels, and `delivered` counts those arrivals.
    """
    shutil.rmtree(folder.borrowed, ignore_errors=True)  # A crash may have left others' cases.
    moments = timeline(scenario) if scenario.events else []
    events = [
        moment.event
        for moment in moments
        if moment.site == site.name and moment.action == "new_data"
    ]
    deliveries = dict(enumerate([None, *events]))
    if (stream := scenario.stream_at(site.name)) and stream.visit_after is not None:
        deliveries[ANSWER] = stream.model_copy(update={"date": stream.changes})
    patients: dict[str, Subset] | None = None
    for number, event in deliveries.items():
        place = folder.delivery(number)
        if event and not event.delivered:
            if number <= delivered and place.split.exists():
                raise UserError(
                    f"events: new_data for '{site.name}' on {event.date} has brought cases, and "
                    "names none now. Put its keys back; to withdraw cases, remove their files."
                )
            shutil.rmtree(place.path, ignore_errors=True)
            continue
        part = site.after(event) if event else site
        has_come = folder.has_annotated.exists() if number == ANSWER else number <= delivered
        known = recorded if has_come else None
        if known is None:
            place.deal.unlink(missing_ok=True)
        source = Source(**part.model_dump(include=set(Source.model_fields)))
        settings = SiteSettings(
            name=site.name,
            source=simulate(part, scenario, place, number) if part.simulate else source,
            labels=scenario.labels,
            overlapping=scenario.overlapping,
            split_seed=scenario.split_seed,
            fold=scenario.fold,
            has_only_phantoms=not any(origin.data for origin in (site, *events) if origin),
        )
        inventory = survey(settings, place, recorded=known, earlier=patients, neighbours=neighbours)
        if not event:
            labels = list(inventory.labels)
        elif set(inventory.labels) != set(labels):
            raise UserError(
                f"{settings.source.data}: annotates {listing(inventory.labels)}, and site "
                f"'{site.name}' {listing(labels)}. Map the same labels, or add it as another site."
            )
        patients = (patients or {}) | load(place.split, Split).patients
        yield site.name + (f" from {event.date}" if event else ""), part, inventory


def survey_own(scenario: Scenario, folder: SiteFolder, simulate: Simulator) -> Inventory:
    """Surveys a hospital, which is on record once it has counted its cases for the coordinator."""
    recorded = load(folder.inventory, Inventory).labels if folder.history.exists() else None
    ((_, _, inventory),) = surveys(scenario.sites[0], scenario, folder, simulate, recorded=recorded)
    return inventory
