"""The timeline: a lane per site, and a column for each thing that happened.

Columns are equally wide, since a rollback may follow a visit by minutes and the next site by years.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from locum.audit import facts
from locum.audit.state import State
from locum.views.text.log import sentence

MOST_DATES = 6
ARRIVALS = {"site_joined": "arrival", "data_arrived": "data", "data_amended": "data"}
ORDERS = {"rolled_back": "rollback", "released": "release", "approved": "approval"}
NEW_COLUMN = {*ARRIVALS, *ORDERS, "presence_changed", "version_trained", "recalled", "site_revoked"}
LATE = {"version_trained", "gate_decided", "applied"}
"""In a deployment these may come days after their cause."""


@dataclass
class Stretch:
    """Consecutive columns, up to but not including `end`, in which a lane's value is the same."""

    start: int
    end: int
    value: int | str | None
    since: str


class Mark(NamedTuple):
    column: int
    kind: str
    text: str


@dataclass
class Lane:
    served: list[Stretch] = field(default_factory=list)
    presence: list[Stretch] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)
    while_newest: dict[int, int | None] = field(default_factory=dict)
    """For each version, the one that the site was left with before the next was trained."""


@dataclass(frozen=True)
class Lanes:
    sites: dict[str, Lane]
    days: list[str]
    """The date of each column."""

    @property
    def dates(self) -> list[tuple[int, str]]:
        """The columns to label with their dates, as many as there is room for."""
        shown: list[tuple[int, str]] = []
        for column, day in enumerate(self.days):
            is_far = not shown or column - shown[-1][0] >= math.ceil(len(self.days) / MOST_DATES)
            if is_far and (not shown or day != shown[-1][1]):
                shown.append((column, day))
        return shown


def lanes_of(entries: Sequence[facts.Entry]) -> Lanes:
    state = State.before(entries[0])
    lanes = Lanes({}, [])
    is_simulated = entries[-1].simulated_date is not None
    arriving = None

    def close_column() -> None:
        column, day = len(lanes.days) - 1, lanes.days[-1]
        for name, site in state.sites.items():
            serves = site.applied[0] if state.is_deployed else site.version
            _extend(lanes.sites[name].served, serves, column, day)
            _extend(lanes.sites[name].presence, site.presence, column, day)
            if state.versions and site.presence != "left":
                lanes.sites[name].while_newest[len(state.versions)] = serves

    for entry in entries:
        fact = entry.fact
        site = getattr(fact, "site", None)
        day = str(entry.simulated_date or "" if is_simulated else entry.day)
        # An arrival and its visit share a column.
        is_event = fact.kind in NEW_COLUMN and (fact.kind, site) != ("version_trained", arriving)
        is_alarm = (
            isinstance(fact, facts.ScansMonitored)
            and fact.alarm
            and state.sites[fact.site].is_news(fact.alarm)
        )
        if is_event or is_alarm or (fact.kind in LATE and day != lanes.days[-1]):
            if lanes.days:
                close_column()
            lanes.days.append(day)
        if fact.kind in NEW_COLUMN:
            arriving = site if fact.kind in ARRIVALS else None
        if isinstance(fact, facts.Recalled):
            for name in (
                name for name in state.sites if state.sites[name].version in fact.versions
            ):
                lanes.sites[name].marks.append(Mark(len(lanes.days) - 1, "recall", sentence(entry)))
        state.apply(entry)
        kind = ARRIVALS.get(fact.kind) or ORDERS.get(fact.kind) or ("alarm" if is_alarm else None)
        if isinstance(fact, facts.GateDecided) and not (fact.serves or fact.waits):
            kind = "refusal" if fact.is_refusal else "undecided"
        if kind and site:
            mark = Mark(len(lanes.days) - 1, kind, sentence(entry))
            lanes.sites.setdefault(site, Lane()).marks.append(mark)
    if lanes.days:
        close_column()
    return lanes


def _extend(stretches: list[Stretch], value: int | str | None, column: int, day: str) -> None:
    if stretches and stretches[-1].value == value:
        stretches[-1].end = column + 1
    else:
        stretches.append(Stretch(column, column + 1, value, day))
