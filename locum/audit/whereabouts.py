"""Where MLflow's copy of a version looks up whether it may still be used."""

from pathlib import Path

from locum.audit.stored import Stored

FILE_NAME = "whereabouts.json"


class CardSource(Stored):
    run: Path | None = None
    """The run's folder, if MLflow is the run's own."""
    card: str | None = None
    """The address of the version's card, if MLflow is a team's server."""
