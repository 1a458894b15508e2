"""Where a copy of a version in MLflow finds out whether it may still answer."""

from pathlib import Path

from locum.audit.stored import Stored

FILE_NAME = "whereabouts.json"


class Whereabouts(Stored):
    run: Path | None = None
    """The run's folder, if MLflow is the run's own."""
    card: str | None = None
    """Or else the address of the card on a team's server."""
