"""Read a run's record."""

from datetime import date
from pathlib import Path

from locum.audit.facts import Entry
from locum.audit.ledger import Ledger
from locum.audit.study import StudyIndex
from locum.views.comparison import Comparison, compare_runs
from locum.views.results import Results, results_of
from locum.views.status import Status, state_on, status_of
from locum.views.text.log import selected


def status(run: Path, *, at: date | None = None) -> Status:
    ledger = Ledger.open(run)
    return status_of(state_on(at, ledger.entries) if at else ledger.state)


def results(run: Path) -> Results:
    return results_of(Ledger.open(run).state)


def comparison(study: Path) -> Comparison | None:
    """Returns a study's comparison, or None if the folder holds no study."""
    return compare_runs(study) if StudyIndex.is_in(study) else None


def log(
    run: Path,
    *,
    site: str | None = None,
    version: int | None = None,
    since: date | None = None,
    until: date | None = None,
) -> list[Entry]:
    ledger = Ledger.open(run)
    if site:
        ledger.state.site(site)
    return list(selected(ledger.entries, site=site, version=version, since=since, until=until))
