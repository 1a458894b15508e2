"""Pin a site to a version that it served before, and let it go again."""

from pathlib import Path

from locum.api.record import current_user
from locum.audit.facts import Released, RolledBack
from locum.audit.ledger import Ledger
from locum.audit.store import ModelStore
from locum.errors import UserError, listing
from locum.reporting.follower import following
from locum.server.gate import decide_waiting


def rollback(run: Path, *, site: str, reason: str, to: int | None = None) -> int:
    """Returns the version that the site now serves: by default the one before its current one."""
    _require(reason)
    ledger = Ledger.open(run)
    with following(run), ledger.writing():
        state = ledger.state.site(site)
        served = sorted(state.has_served)
        if to is None:
            to = max(state.earlier_versions, default=None)
        if to is None or to not in served:
            wanted = "an earlier version" if to is None else f"version {to}"
            raise UserError(
                f"Site '{site}' has never served {wanted}. Choose with --to from those it has "
                f"served: {listing(served)}."
            )
        ModelStore(run).get(ledger.state.versions[to].model)
        ledger.append(RolledBack(site=site, version=to, reason=reason, user=current_user()))
    return to


def release(run: Path, *, site: str, reason: str) -> None:
    """The newer versions that the site has scored go through its gate again, in order."""
    _require(reason)
    ledger = Ledger.open(run)
    with following(run), ledger.writing():
        if not ledger.state.site(site).pinned:
            raise UserError(f"Site '{site}' is not pinned, so there is nothing to release.")
        ledger.append(Released(site=site, reason=reason, user=current_user()))
        decide_waiting(ledger)


def _require(reason: str) -> None:
    if not reason.strip():
        raise UserError("--reason is empty. Say why, since an auditor will ask.")
