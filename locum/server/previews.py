"""Which sites are asked for a picture with their scores, and where it is kept."""

import hashlib
from collections.abc import Iterator
from typing import Literal

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.audit.store import PreviewStore
from locum.server.lending import purge

NEWEST = 6


def wanted_from(state: State, site: str) -> Literal["patient", "phantom"] | None:
    """In a deployment, only the hospital knows what its folder holds."""
    known, simulation = state.sites[site], state.scenario.site(site).simulate
    is_phantom = simulation and simulation.phantom and not state.is_deployed
    # New data at a phantom site may be real.
    if "previews" in known.holdings.shares and (known.deliveries or not is_phantom):
        return "patient"
    return "phantom" if is_phantom else None


def keep(ledger: Ledger, site: str, version: int, picture: bytes) -> None:
    """A patient's is on record before it is on disk."""
    with ledger.writing():
        shows = wanted_from(ledger.state, site)
        if shows != "phantom":
            sizes = {"bytes_to_site": 0, "bytes_from_site": len(picture)}
            ledger.append(
                facts.CasesCollected(
                    site=site,
                    purpose="previews",
                    sha256=hashlib.sha256(picture).hexdigest(),
                    cases=1,
                    parcel=0,
                    parcels=1,
                    traffic=facts.Traffic(site=site, message="preview", **sizes),
                )
            )
        if shows and ledger.state.sites[site].presence != "left":
            PreviewStore(ledger.run, site, of_patients=shows == "patient").put(version, picture)
        else:  # It was revoked, or withdrew its consent, while it scored.
            purge(ledger, site, keep=("rehearsal", "pooling"))


def missing(ledger: Ledger) -> Iterator[tuple[str, int]]:
    """The versions that a site should score again, since it has only now agreed to previews."""
    state = ledger.state
    kinds = facts.DataAmended, facts.VersionScored
    last = {it.fact.site: it.fact for it in ledger.entries if isinstance(it.fact, kinds)}
    for name in state.online:
        site, is_amended = state.sites[name], isinstance(last.get(name), facts.DataAmended)
        if is_amended and wanted_from(state, name) == "patient" and "previews" not in site.lent:
            usable = sorted(site.scores.keys() - state.recalled.keys())
            yield from ((name, it) for it in usable if it in (site.version, *usable[-NEWEST:]))
