"""The version that a site serves, and its log of predictions. Neither needs the coordinator."""

import hashlib
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from locum.audit.card import Card
from locum.audit.model_store import ModelStore
from locum.audit.stored import Stored
from locum.clients.folder import SiteFolder, load
from locum.imaging.case import Case


class ServingOrder(Stored):
    """What the coordinator last told a site to serve, and what it has recalled."""

    format: int = 2
    card: Card | None = None
    recalled: tuple[str, ...] = ()
    """The hashes of the recalled models."""


class Prediction(Stored):
    time: datetime
    version: int
    model: str
    image: Path
    image_sha256: str
    """The hash of the image's files' contents, one after another."""
    mask: Path
    mask_sha256: str


class ServedModel:
    def __init__(self, folder: SiteFolder) -> None:
        self._order = folder.path / "serving.json"
        self._log = folder.path / "predictions.jsonl"
        self.store = ModelStore(folder.path)

    @property
    def order(self) -> ServingOrder:
        return load(self._order, ServingOrder) if self._order.exists() else ServingOrder()

    def apply(self, order: ServingOrder, model: bytes | None) -> str | None:
        """Applies an order, and returns the stored model's hash. Earlier models and masks stay."""
        digest = self.store.put(model) if model else None
        if digest == (order.card.model if order.card else None):
            recalled = tuple(sorted({*self.order.recalled, *order.recalled}))
            ServingOrder(card=order.card, recalled=recalled).write(self._order)
        return digest

    def note(self, card: Card, case: Case, mask: Path) -> None:
        prediction = Prediction(
            time=datetime.now(UTC),
            version=card.version,
            model=card.model,
            image=case.path.resolve(),
            image_sha256=_digest(case.files),
            mask=mask.resolve(),
            mask_sha256=_digest([mask]),
        )
        # The line end comes first, so that half a line from a crash spoils no other.
        with self._log.open("ab") as log:
            log.write(b"\n" + prediction.model_dump_json().encode())
            log.flush()
            os.fsync(log.fileno())

    def predictions(self) -> list[Prediction]:
        lines = self._log.read_bytes().splitlines() if self._log.exists() else []
        return [Prediction.model_validate_json(line) for line in lines if line.endswith(b'"}')]


def _digest(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        digest.update(path.read_bytes())
    return digest.hexdigest()
