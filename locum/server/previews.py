"""Which sites are asked for a picture with their scores, and where it is kept."""

import hashlib
from collections.abc import Iterator
from typing import Literal

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.audit.store import PreviewStore
from locum.server.lending import purge

NEWEST_VERSIONS = 6


def wanted_from(state: State, site: str) -> Literal["patient", "phantom"] | None:
    """Returns what a site's preview may show, or None if the site is asked for none."""
    known = state.sites[site]
    simulation = state.scenario.site(site).simulate
    # In a deployment, only the hospital knows what its folder holds.
    is_phantom = simulation and simulation.phantom and not state.is_deployed
    # New data at a phantom site may be real.
    if "previews" in known.holdings.shares and (known.deliveries or not is_phantom):
        return "patient"
    return "phantom" if is_phantom else None


def keep(ledger: Ledger, site: str, version: int, picture: bytes) -> None:
    """Stores a preview. A patient's picture is recorded in the ledger before it is on disk."""
    with ledger.writing():
        shows = wanted_from(ledger.state, site)
        if shows != "phantom":
            traffic = facts.Traffic(
                site=site, message="preview", bytes_to_site=0, bytes_from_site=len(picture)
            )
            ledger.append(
                facts.CasesCollected(
                    site=site,
                    purpose="previews",
                    sha256=hashlib.sha256(picture).hexdigest(),
                    cases=1,
                    parcel=0,
                    parcels=1,
                    traffic=traffic,
                )
            )
        if shows and ledger.state.sites[site].presence != "left":
            PreviewStore(ledger.run, site, of_patients=shows == "patient").put(version, picture)
        else:  # The site was revoked, or withdrew its consent, while it scored.
            purge(ledger, site, keep=("rehearsal", "pooling"))


def missing(ledger: Ledger) -> Iterator[tuple[str, int]]:
    """Yields each site that has only now agreed to previews, with each version to score again."""
    state = ledger.state
    kinds = facts.DataAmended, facts.VersionScored
    last = {
        entry.fact.site: entry.fact for entry in ledger.entries if isinstance(entry.fact, kinds)
    }
    for name in state.online:
        site = state.sites[name]
        is_amended = isinstance(last.get(name), facts.DataAmended)
        if is_amended and wanted_from(state, name) == "patient" and "previews" not in site.lent:
            usable = sorted(site.scores.keys() - state.recalled.keys())
            for version in usable:
                if version == site.version or version in usable[-NEWEST_VERSIONS:]:
                    yield name, version
