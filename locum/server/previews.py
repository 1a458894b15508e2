"""Which sites are asked for a picture with their scores, and where it is kept."""

import hashlib
from typing import Literal

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.state import State
from locum.audit.store import PreviewStore
from locum.files import replacing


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
    if not (shows := wanted_from(ledger.state, site)):
        return
    if shows == "patient":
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
    store = PreviewStore(ledger.run, site, of_patients=shows == "patient")
    with replacing(store.path(version)) as draft:
        draft.write_bytes(picture)
