"""Which version each site serves, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from locum.audit.facts import Entry
from locum.audit.state import State
from locum.views.drift import standing_alarm

NOTABLE_DROP = 0.01


@dataclass(frozen=True)
class Decline:
    """The largest drop in any label's validation Dice from a version that was served before."""

    label: str
    dice: float
    earlier_dice: float
    earlier_version: int


@dataclass(frozen=True)
class SiteStatus:
    version: int | None
    """The version that the site is ordered to serve."""
    applied_version: int | None
    """The version that it does serve. In a deployment, this lags until the order arrives."""
    pinned: bool
    online: bool
    presence: str
    reason: str
    refused: str | None
    """Why it does not serve the newest version that it was offered."""
    awaiting_approval: list[int]
    unvalidated_labels: list[str]
    """The labels that its masks have, but for which it has no validation case."""
    earlier_versions: list[int]
    """The versions that it served before its current one."""
    model: str | None
    """The SHA-256 of its version."""
    decline: Decline | None
    withheld_labels: list[str]
    """The labels that its version has learnt but no gate has passed, so its masks lack them."""
    alarm: str | None
    """Its drift alarm, with the remedy."""


@dataclass(frozen=True)
class Status:
    name: str
    is_deployed: bool
    simulated_date: str | None
    newest_version: int | None
    sites: dict[str, SiteStatus]
    waiting: list[str]
    """The sites whose turn has not come, or was interrupted."""
    recalled_versions: list[int]
    lost_visits: dict[str, str]
    outdated_versions: dict[int, list[str]]
    """The versions that learnt from cases since changed or removed, with those cases' sites."""


def state_on(day: date, entries: Sequence[Entry]) -> State:
    """Returns the state at the end of a day: a simulated day if the run has dates, else in UTC."""
    state = State.before(entries[0])
    is_simulated = entries[-1].simulated_date is not None
    for entry in entries:
        if entry.day_on(simulated_clock=is_simulated) > day:
            break
        state.apply(entry)
    state.day = day if is_simulated else None
    return state


def status_of(state: State) -> Status:
    absent = [site.name for site in state.scenario.sites if site.name not in state.sites]
    return Status(
        name=state.scenario.name,
        is_deployed=state.is_deployed,
        simulated_date=state.day.isoformat() if state.day else None,
        newest_version=state.newest.version if state.newest else None,
        sites={name: _site(state, name) for name in state.sites},
        waiting=[*state.due, *absent],
        recalled_versions=sorted(state.recalled),
        lost_visits=state.lost,
        outdated_versions={
            version: sorted(sites) for version, sites in sorted(state.outdated.items())
        },
    )


def _site(state: State, name: str) -> SiteStatus:
    site = state.sites[name]
    last = site.decisions.get(max(site.decisions.keys() - state.recalled.keys(), default=0))
    refused = last and not (last.serves or last.waits) and last.version > (site.version or 0)
    unvalidated = set()
    withheld = state.withheld_labels(site.version) if site.version else []
    if site.version:
        unvalidated = state.learnt_labels(site.version) - set(state.validated(name, site.version))
        unvalidated -= set(withheld)
    return SiteStatus(
        version=site.version,
        applied_version=site.applied[0] if state.is_deployed else site.version,
        pinned=site.pinned,
        online=site.online,
        presence=site.presence,
        reason=site.history[-1].reason if site.history else "no version has passed its gate",
        refused=f"refused version {last.version}: {last.reason}" if last and refused else None,
        awaiting_approval=sorted(site.awaiting),
        unvalidated_labels=[label for label in state.scenario.labels if label in unvalidated],
        earlier_versions=site.earlier_versions,
        model=state.versions[site.version].model if site.version else None,
        decline=_decline(state, name, site.version) if site.version else None,
        withheld_labels=withheld,
        alarm=standing_alarm(state, name),
    )


def _decline(state: State, name: str, version: int) -> Decline | None:
    """Finds a decline that the gate let through because it is off or its tolerance is wide."""
    now = state.validated(name, version)
    drops = (
        Decline(label, now[label], dice, earlier)
        for earlier in state.sites[name].earlier_versions
        for label, dice in state.validated(name, earlier).items()
        if label in now and dice - now[label] > NOTABLE_DROP
    )
    return max(drops, key=lambda drop: drop.earlier_dice - drop.dice, default=None)
