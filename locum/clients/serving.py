"""The version that a site serves. It needs no coordinator."""

from locum.audit.card import Card
from locum.audit.model_store import ModelStore
from locum.audit.stored import Stored
from locum.clients.folder import SiteFolder, load


class ServingOrder(Stored):
    """What the coordinator last told a site to serve, and what it has recalled."""

    format: int = 2
    card: Card | None = None
    recalled: tuple[str, ...] = ()
    """The hashes of the recalled models."""


class ServedModel:
    def __init__(self, folder: SiteFolder) -> None:
        self._order = folder.path / "serving.json"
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
