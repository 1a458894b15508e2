"""Which version each site serves, and why."""

from dataclasses import dataclass

from locum.audit.state import State


@dataclass(frozen=True)
class SiteStatus:
    version: int | None
    pinned: bool
    online: bool
    reason: str
    refused: str | None
    """Why it does not serve the newest version that it was offered."""
    earlier_versions: list[int]
    """Those that it served before its current one."""


@dataclass(frozen=True)
class Status:
    name: str
    simulated_date: str | None
    newest_version: int | None
    sites: dict[str, SiteStatus]
    waiting: list[str]
    """The sites whose turn has not come, or was interrupted."""


def status_of(state: State) -> Status:
    sites = {}
    for name, site in state.sites.items():
        last = site.decisions[max(site.decisions)] if site.decisions else None
        refused = last and not last.serves and last.version != site.version
        sites[name] = SiteStatus(
            version=site.version,
            pinned=site.pinned,
            online=site.online,
            reason=site.reason,
            refused=f"refused version {last.version}: {last.reason}" if last and refused else None,
            earlier_versions=site.earlier_versions,
        )
    waiting = [*state.due, *(it.name for it in state.scenario.sites if it.name not in state.sites)]
    day = state.day.isoformat() if state.day else None
    return Status(state.scenario.name, day, len(state.versions) or None, sites, waiting)
