"""What the record says now about a version that MLflow has loaded, however long ago."""

import threading
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import mlflow
from locum.audit import whereabouts
from locum.audit.card import Card
from locum.audit.ledger import Ledger
from locum.audit.whereabouts import CardSource
from locum.support.errors import RunError
from locum.views.mlflow.tracking import cause_of


class CurrentCard:
    """Keeps a loaded version's card up to date, so that a later recall is noticed."""

    def __init__(self, folder: Path, card: Card) -> None:
        """`folder` is the model's data, as MLflow stores it."""
        self._card = card
        self._server = mlflow.get_tracking_uri()
        if (folder / whereabouts.FILE_NAME).exists():
            self._source = CardSource.read(folder / whereabouts.FILE_NAME)
        else:  # It was stored with a card of format 1, in RUN/artifacts/ID/artifacts/model/data.
            self._source = CardSource(run=folder.joinpath(*[".."] * 5).resolve())
        self.ledger: Ledger | None = None
        self._lock = threading.Lock()

    def card(self) -> Card:
        """Returns the current card. If the record is out of reach, warns and returns the last."""
        with self._lock:
            try:
                card = self._from_ledger(self._source.run) if self._source.run else self._fetched()
                if card.model != self._card.model:
                    raise RunError("another run has taken its place")
                self._card = card
            except Exception as error:  # Whatever MLflow's stores and clients may raise.
                warnings.warn(
                    f"Version {self._card.version} may have been recalled, since its record "
                    f"cannot be read: {cause_of(error)}",
                    stacklevel=1,
                )
            return self._card

    def _from_ledger(self, run: Path) -> Card:
        if not (self.ledger and self.ledger.path.exists()):
            self.ledger = Ledger.open(run)
        self.ledger.refresh()
        return Card.of(self.ledger.state, self._card.version)

    def _fetched(self) -> Card:
        with TemporaryDirectory(prefix="locum-") as scratch:
            file = mlflow.artifacts.download_artifacts(
                self._source.card, dst_path=scratch, tracking_uri=self._server
            )
            return Card.read(Path(file))
