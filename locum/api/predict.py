"""Masks from the version that a site serves."""

from collections.abc import Sequence
from pathlib import Path

from locum.audit.card import Card
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.state import State
from locum.serving.masks import Predicted, write_masks
from locum.support.errors import UserError


def predict(
    run: Path,
    images: Sequence[Path],
    *,
    site: str,
    out: Path,
    version: int | None = None,
    overwrite: bool = False,
    dicom_seg: bool = False,
    device: str = "auto",
) -> Predicted:
    state = Ledger.open(run).state
    state.site(site)
    version = _served(state, site) if version is None else version
    model = ModelStore(run).get(state.version(version).model)
    card = Card.of(state, version)
    return write_masks(
        card,
        model,
        images,
        site=site,
        out=out,
        overwrite=overwrite,
        dicom_seg=dicom_seg,
        device=device,
        written=None,
    )


def _served(state: State, site: str) -> int:
    if version := state.sites[site].version:
        return version
    raise UserError(
        f"Site '{site}' serves no version. See `locum status`, or name one with --version."
    )
