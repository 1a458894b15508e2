"""The order in which things happen."""

from datetime import date
from typing import Literal, NamedTuple

from locum.scenario.schema import Scenario, Site


class Event(NamedTuple):
    day: date | None
    action: Literal["joins", "leaves"]
    site: Site


def timeline(scenario: Scenario) -> list[Event]:
    """Events by date, then as listed. A site without a date follows the one listed before it."""
    events = []
    day = None
    for site in scenario.sites:
        day = site.joins or day
        events.append(Event(day, "joins", site))
        if site.leaves:
            events.append(Event(site.leaves, "leaves", site))
    return sorted(events, key=lambda event: (event.day or date.min, event.action == "joins"))


def arrivals(scenario: Scenario) -> list[Site]:
    return [event.site for event in timeline(scenario) if event.action == "joins"]
