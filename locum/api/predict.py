"""Masks and verdicts from the versions that a run's sites serve."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from locum.api.monitoring import note_locally, post_alarms
from locum.audit.card import Card
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.state import State
from locum.serving.masks import Output, Predicted, write_masks
from locum.support.errors import UserError


def predict(
    run: Path,
    images: Sequence[Path],
    output: Output,
    *,
    site: str | None = None,
    version: int | None = None,
    device: str = "auto",
) -> Predicted:
    """Without `site`, each scan goes to the site whose served adapter fits it best."""
    ledger = Ledger.open(run)
    state = ledger.state
    versions = _versions(state, site, version)
    cards = {number: Card.of(state, number) for number in set(versions.values())}

    note = partial(note_locally, ledger, is_routed=site is None)
    served = {name: cards[number] for name, number in versions.items()}
    predicted = write_masks(served, ModelStore(run), images, output, device=device, note=note)
    if site:
        post_alarms(ledger, site)
    return predicted


def _versions(state: State, site: str | None, version: int | None) -> dict[str, int]:
    """Returns the sites that may segment a scan, each with its version."""
    if site is None and version is not None:
        raise UserError("--version: needs --site, since only what sites serve is routed to.")
    if site is None:
        present = {name: known for name, known in state.sites.items() if known.presence != "left"}
        if served := {name: known.version for name, known in present.items() if known.version}:
            return served
        raise UserError("No site serves a version. See `locum status`.")
    number = state.site(site).version if version is None else version
    if number is None:
        raise UserError(
            f"Site '{site}' serves no version. See `locum status`, or name one with --version."
        )
    return {site: state.version(number).version}
