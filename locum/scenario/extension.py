"""Whether a scenario continues a recorded one, or would rewrite its past."""

from collections.abc import Collection, Iterator
from datetime import date
from typing import Any

from locum.scenario.schema import Scenario
from locum.scenario.timeline import timeline


def changes_to_the_past(
    recorded: Scenario, wanted: Scenario, *, joined: Collection[str], today: date | None
) -> Iterator[str]:
    """Sites that have not joined may change freely, and others may be given a day to leave."""
    before, after = (it.model_dump(exclude={"sites"}) for it in (recorded, wanted))
    yield from _differences(before, after)
    sites = {site.name: site for site in wanted.sites}
    for old in (site for site in recorded.sites if site.name in joined):
        if new := sites.get(old.name):
            days = [site.leaves or date.max for site in (old, new)]
            free = {"leaves"} if min(days) > (today or date.min) else set()
            before, after = (site.model_dump(exclude=free) for site in (old, new))
            yield from _differences(before, after, f"sites.{old.name}.")
        else:
            yield f"site '{old.name}' was removed"
    joins = [event for event in timeline(wanted) if event.action == "joins"]
    for position, (day, _, site) in enumerate(joins):
        is_early = position < len(joined) or (day or date.min) < (today or date.min)
        if site.name not in joined and is_early:
            yield f"site '{site.name}' would join before {today or 'sites that have joined'}"
    order = [event.site.name for event in joins if event.site.name in joined]
    if order != [name for name in joined if name in sites]:
        yield "the order of the sites has changed"


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in {**old, **new}:
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _differences(before, after, f"{prefix}{key}.")
        elif before != after:
            shown = ("unset" if value is None else value for value in (before, after))
            yield "{}{} was {} and is now {}".format(prefix, key, *shown)
