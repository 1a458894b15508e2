"""The order in which things happen."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Literal, NamedTuple

from locum.scenario.events import Action, Event
from locum.scenario.schema import Scenario, Site
from locum.support.errors import suggestion

ORDER_IN_A_DAY = {"leaves": 0, "joins": 1}


class Moment(NamedTuple):
    """One step of the timeline: a site joins or leaves, or an event happens to it."""

    day: date | None
    action: Action | Literal["joins", "leaves"]
    site: str
    event: Event | None = None

    def __str__(self) -> str:
        return f"'{self.site}' {self.action}" + (f" on {self.day}" if self.day else "")


def timeline(scenario: Scenario) -> list[Moment]:
    """Return the scenario's moments by date.

    On one day departures come first, then arrivals, then events, each as listed. A site without a
    date follows the one listed before it.
    """
    moments = []
    day = None
    for site in scenario.sites:
        day = site.joins or day
        moments.append(Moment(day, "joins", site.name))
        if site.leaves:
            moments.append(Moment(site.leaves, "leaves", site.name))
    moments += [
        Moment(event.date + timedelta(days), event.do, event.site, event)
        for event in scenario.events
        for days in range(event.days or 1)
    ]
    return sorted(
        moments, key=lambda moment: (moment.day or date.min, ORDER_IN_A_DAY.get(moment.action, 2))
    )


def arrivals(scenario: Scenario) -> list[Site]:
    sites = {site.name: site for site in scenario.sites}
    return [sites[moment.site] for moment in timeline(scenario) if moment.action == "joins"]


def impossible_events(scenario: Scenario) -> Iterator[tuple[int, str]]:
    """Yield the index of each event that cannot happen, with the cause and the remedy."""
    presence = dict.fromkeys((site.name for site in scenario.sites), "not there yet")
    needs = {"offline": ["online"], "online": ["offline"], "new_data": ["online"]}
    needs["stream"] = ["online", "offline"]
    indices = {id(event): index for index, event in enumerate(scenario.events)}
    for day, action, site, event in timeline(scenario):
        if not event:
            presence[site] = "online" if action == "joins" else "gone"
        elif site not in presence:
            yield indices[id(event)], f"there is no site '{site}'. {suggestion(site, presence)}"
        elif action == "stream" and day != event.date:
            continue
        elif action == "stream" and event is not scenario.stream_at(site):
            yield indices[id(event)], f"'{site}' has a stream already. Make that one longer."
        elif action == "stream" and not scenario.site(site).simulate:
            yield indices[id(event)], f"'{site}' is not simulated. Give it 'simulate: {{}}'."
        elif presence[site] not in needs.get(action, ["online", "offline", "gone"]):
            cause = f"'{site}' is {presence[site]} on {day}, so '{action}' cannot happen then"
            yield indices[id(event)], f"{cause}. Correct the date, or the events before it."
        elif action in ("offline", "online"):
            presence[site] = action
