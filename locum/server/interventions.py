"""What a person, or a scripted event, may order. The caller holds the ledger's lock."""

from typing import Any

from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.server.gate import judge
from locum.support.errors import UserError, is_unicode, listing
from locum.support.users import current_user


def rollback(ledger: Ledger, *, site: str, to: int | None, reason: str) -> facts.RolledBack:
    site_state = ledger.state.site(site)
    to = max(site_state.earlier_versions, default=None) if to is None else to
    if to in ledger.state.recalled:
        ledger.state.version(to)  # Raises an error that gives the recall's reason.
    if to is None or to not in site_state.has_served:
        wanted = "an earlier version" if to is None else f"version {to}"
        raise UserError(
            f"Site '{site}' has never served {wanted}. Choose with --to from those it has "
            f"served: {listing(sorted(site_state.has_served))}. `locum recall` withdraws a version."
        )
    ModelStore(ledger.run).get(ledger.state.versions[to].model)
    return facts.RolledBack(site=site, version=to, **reason_and_user(reason))


def release(ledger: Ledger, *, site: str, reason: str) -> facts.Released:
    if not ledger.state.site(site).pinned:
        raise UserError(f"Site '{site}' is not pinned, so there is nothing to release.")
    return facts.Released(site=site, **reason_and_user(reason))


def approve(ledger: Ledger, *, site: str, version: int, reason: str) -> facts.Approved:
    """The gate looks again, since the site may have served a better version meanwhile."""
    site_state = ledger.state.site(site)
    model = ledger.state.version(version).model
    open_to_approval = sorted(
        {*site_state.awaiting, *site_state.unsettled} - {*ledger.state.recalled}
    )
    if version not in open_to_approval:
        raise UserError(
            f"Version {version} does not wait for approval at '{site}'. Those that do: "
            f"{listing(open_to_approval)}. `locum status` says why."
        )
    if site_state.stale:
        raise UserError(f"The cases of '{site}' have changed. Resume the run, to score them.")
    outcome, why, _ = judge(ledger.state, site, version)
    if site_state.pinned or outcome == "refuse":
        why = f"pinned to version {site_state.version}" if site_state.pinned else why
        raise UserError(f"Version {version} cannot be approved at '{site}': {why}.")
    ModelStore(ledger.run).get(model)
    return facts.Approved(site=site, version=version, **reason_and_user(reason))


def recall(ledger: Ledger, *, version: int, reason: str) -> facts.Recalled:
    state = ledger.state
    state.version(version)
    affected = state.with_descendants({version})
    versions = [number for number in affected if number not in state.recalled]
    return facts.Recalled(versions=tuple(versions), **reason_and_user(reason))


def trust(ledger: Ledger, *, key: str, reason: str) -> facts.KeyTrusted:
    return facts.KeyTrusted(key=key, **reason_and_user(reason))


def reason_and_user(reason: str) -> dict[str, Any]:
    """Checks the reason, and returns the fields that say who gave an order and why."""
    if not reason.strip():
        raise UserError("--reason is empty. Say why, since an auditor will ask.")
    if not is_unicode(reason):
        raise UserError(
            "--reason has a character that is not UTF-8, so nothing was recorded. Set your "
            "terminal to UTF-8, or write it in ASCII."
        )
    return {"reason": reason, "user": current_user()}
