"""Read a run's record."""

import getpass
from dataclasses import dataclass
from pathlib import Path

from locum.audit.facts import Entry
from locum.audit.ledger import Ledger
from locum.audit.store import ModelStore
from locum.audit.study import Study
from locum.errors import RunError
from locum.reporting.comparison import Comparison, compare_runs
from locum.reporting.results import Results, results_of
from locum.reporting.status import Status, status_of


@dataclass(frozen=True)
class Verified:
    entries: int
    models: int
    head: str
    """The last entry's hash."""


def status(run: Path) -> Status:
    return status_of(Ledger.open(run).state)


def results(run: Path) -> Results:
    return results_of(Ledger.open(run).state)


def comparison(study: Path) -> Comparison | None:
    """None if the folder holds no study."""
    return compare_runs(study) if Study.is_in(study) else None


def log(run: Path) -> list[Entry]:
    return Ledger.open(run).entries


def verify(run: Path, *, head: str | None = None) -> Verified:
    """Check the chain and every model. Only a `head` noted earlier shows a cut or a rewrite."""
    ledger = Ledger.open(run)
    if ledger.torn_line:
        raise RunError(
            f"{ledger.path}: entry {len(ledger.entries) + 1} is unfinished. If a run crashed, "
            "resume it: that sets the line aside and records the repair."
        )
    if head and head not in (entry.hash for entry in ledger.entries):
        raise RunError(f"{ledger.path}: has no entry {head}, so it was cut short or rewritten.")
    models = {it.model for it in (*ledger.state.versions.values(), *ledger.state.baselines)}
    for model in sorted(models):
        ModelStore(run).get(model)
    return Verified(len(ledger.entries), len(models), ledger.entries[-1].hash)


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "unknown"
