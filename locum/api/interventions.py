"""Change what sites serve. Each works while a run is going."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from locum.api import report
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.reporting.follower import following
from locum.server import interventions
from locum.server.gate import decide_waiting

Order = TypeVar("Order", facts.RolledBack, facts.Released, facts.Approved, facts.Recalled)


def rollback(run: Path, *, site: str, reason: str, to: int | None = None) -> int:
    """Returns the version that the site now serves: by default the one before its current one."""
    return _order(run, partial(interventions.rollback, site=site, to=to, reason=reason)).version


def release(run: Path, *, site: str, reason: str) -> None:
    """The newer versions that the site has scored go through its gate again, in order."""
    _order(run, partial(interventions.release, site=site, reason=reason))


def approve(run: Path, *, site: str, version: int, reason: str) -> None:
    _order(run, partial(interventions.approve, site=site, version=version, reason=reason))


def recall(run: Path, *, version: int, reason: str) -> tuple[int, ...]:
    """Returns the versions that are withdrawn: that one and its descendants."""
    return _order(run, partial(interventions.recall, version=version, reason=reason)).versions


def _order(run: Path, decide: Callable[[Ledger], Order]) -> Order:
    ledger = Ledger.open(run)
    with ledger.writing():
        ledger.append(fact := decide(ledger))
        decide_waiting(ledger)
    with following(run):
        # One that still showed the earlier version would mislead.
        if (run / report.FILE_NAME).exists():
            report.report(run)
    return fact
