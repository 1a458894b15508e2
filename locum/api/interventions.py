"""Change what sites serve, or whose entries count. Each works while a run is going."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from locum.audit import facts, keys
from locum.audit.ledger import Ledger
from locum.audit.store import REPORT_FILE
from locum.server import interventions
from locum.server.gate import decide_waiting
from locum.support.progress import say
from locum.views.html.writing import report
from locum.views.mlflow.follower import following

Intervention = TypeVar("Intervention", bound=facts.Fact)


def rollback(run: Path, *, site: str, reason: str, to: int | None = None) -> int:
    """Returns the version that the site now serves: by default the one before its current one."""
    return record(run, partial(interventions.rollback, site=site, to=to, reason=reason)).version


def release(run: Path, *, site: str, reason: str) -> None:
    """Unpin a site. The newer versions that it has scored go through its gate again, in order."""
    record(run, partial(interventions.release, site=site, reason=reason))


def approve(run: Path, *, site: str, version: int, reason: str) -> None:
    record(run, partial(interventions.approve, site=site, version=version, reason=reason))


def recall(run: Path, *, version: int, reason: str) -> tuple[int, ...]:
    """Returns the versions that are withdrawn: that one and its descendants."""
    return record(run, partial(interventions.recall, version=version, reason=reason)).versions


def trust(run: Path, *, key: str, reason: str) -> list[str]:
    """Record that other signers are known. `key` is a PEM file or a key's digits."""
    public_keys = keys.public_keys_in(key)
    for public in public_keys:
        record(run, partial(interventions.trust, key=public, reason=reason))
    return public_keys


def record(run: Path, decide: Callable[[Ledger], Intervention]) -> Intervention:
    """Append the fact that `decide` makes under the ledger's lock, and renew the views."""
    ledger = Ledger.open(run)
    with ledger.writing():
        fact = decide(ledger)
        ledger.append(fact)
        decide_waiting(ledger)
    with following(run):
        _renew_report(run)
    return fact


def _renew_report(run: Path) -> None:
    """Rewrite the report if there is one, since an old one would mislead.

    The intervention is on record already, so a failure here must not make the user repeat it.
    """
    if (run / REPORT_FILE).exists():
        try:
            report(run)
        except OSError as error:
            say(f"The report is out of date ({error.strerror}). `locum report` tries again.")
