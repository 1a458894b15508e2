"""Which version each site serves, and why."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from locum.audit.facts import Entry
from locum.audit.state import State
from locum.views import account
from locum.views.drift import standing_alarm

NOTABLE_DROP = 0.02


@dataclass(frozen=True)
class Decline:
    """The largest drop in any label's validation Dice from a version that was served before."""

    label: str
    dice: float
    earlier_dice: float
    earlier_version: int
    is_recalled: bool
    """Whether that version was recalled, so that no rollback can restore it."""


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
    """Why it serves its version, and no newer one."""
    refused: str | None
    """Why it does not serve the newest version that it was offered."""
    awaiting_approval: list[int]
    undecided: list[int]
    """The versions for which its gate had too little evidence. A person may approve one."""
    unvalidated_labels: list[str]
    """The labels that its masks have, but for which it has no validation case."""
    earlier_versions: list[int]
    """The versions that it served before its current one."""
    model: str | None
    """The SHA-256 of its version."""
    decline: Decline | None
    withheld_labels: list[str]
    """The labels that its version has learnt and its masks lack, since they have not passed."""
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
    unvalidated = set()
    withheld: list[str] = []
    if site.version:
        both = {*state.withheld_labels(site.version), *state.weak_labels(name, site.version)}
        withheld = [label for label in state.scenario.labels if label in both]
        unvalidated = state.learnt_labels(site.version) - set(state.validated(name, site.version))
        unvalidated -= set(withheld)
    return SiteStatus(
        version=site.version,
        applied_version=site.applied[0] if state.is_deployed else site.version,
        pinned=site.pinned,
        online=site.online,
        presence=site.presence,
        reason=account.why(state, name),
        refused=account.held_back(state, name),
        undecided=[number for number in site.unsettled if number not in state.recalled],
        awaiting_approval=sorted(site.awaiting),
        unvalidated_labels=[label for label in state.scenario.labels if label in unvalidated],
        earlier_versions=site.earlier_versions,
        model=state.versions[site.version].model if site.version else None,
        decline=_decline(state, name, site.version) if site.version else None,
        withheld_labels=withheld,
        alarm=standing_alarm(state, name),
    )


def _decline(state: State, name: str, version: int) -> Decline | None:
    """Finds a decline that a recall caused, or that a wide or absent gate let through."""
    site, now = state.sites[name], state.validated(name, version)
    latest = site.history[-2].version if len(site.history) > 1 else None
    recalled = [latest] if latest and latest in state.recalled else []
    drops = (
        Decline(label, now[label], dice, earlier, earlier in state.recalled)
        for earlier in (*site.earlier_versions, *recalled)
        for label, dice in state.validated(name, earlier).items()
        if label in now and dice - now[label] > NOTABLE_DROP
    )
    return max(drops, key=lambda drop: drop.earlier_dice - drop.dice, default=None)
