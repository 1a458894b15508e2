"""What happened, in the words that `status`, the report and MLflow all use."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from locum.audit.site_state import SiteState
from locum.audit.state import State
from locum.support.errors import listing
from locum.views.drift import standing_alarm


class AtASite(NamedTuple):
    """What became of one version at one site. A part is empty if there is nothing to say."""

    gate: str
    served: str
    drift: str


def serves(version: int | None) -> str:
    return f"version {version}" if version else "nothing"


def why(state: State, name: str) -> str:
    """Says why a site serves what it does, and no newer version."""
    site = state.sites[name]
    if site.awaiting:
        return f"version {listing(sorted(site.awaiting))} passed the gate, and waits for approval"
    if not site.pinned and (held := held_back(state, name)):
        return held
    return site.history[-1].reason if site.history else "no version has been offered to it"


def held_back(state: State, name: str) -> str | None:
    """Says why the site does not serve the newest version that it was offered, if it does not."""
    site = state.sites[name]
    last = site.decisions.get(max(site.decisions.keys() - state.recalled.keys(), default=0))
    if not last or last.serves or last.waits or last.version <= (site.version or 0):
        return None
    return f"{'refused' if last.is_refusal else 'holds'} version {last.version}: {last.reason}"


def at_site(state: State, version: int, name: str) -> AtASite:
    site = state.sites[name]
    decision = site.decisions.get(version)
    alarm = standing_alarm(state, name) if site.version == version else None
    return AtASite(
        decision.words if decision else "", "; ".join(_service(site, version)), alarm or ""
    )


def recall_of(state: State, version: int) -> str | None:
    recall = state.recalled.get(version)
    return f"by {recall.user}: {recall.reason}" if recall else None


def _service(site: SiteState, version: int) -> Iterator[str]:
    """Yields each period of service, with why it began, and why it ended if it was withdrawn."""
    for start, end in zip_longest(site.history, site.history[1:]):
        if start.version == version:
            is_withdrawn = end and (end.version or 0) < version
            ending = f", withdrawn ({end.reason})" if is_withdrawn else ""
            yield f"{start.day} to {end.day if end else 'now'} ({start.reason}){ending}"
    for release in site.releases:
        if release.version == version:
            yield f"{release.reason} ({release.day})"
