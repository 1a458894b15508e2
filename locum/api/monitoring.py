"""A site's daily work, where its log lies in the run's own folder."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from locum.audit import facts, keys
from locum.audit.card import Card
from locum.audit.ledger import Ledger
from locum.audit.verification import SEAL_NAME
from locum.clients.folder import SiteFolder
from locum.clients.monitoring import DailyScan, daily_scans, summary
from locum.clients.predictions import PredictionLog
from locum.imaging.case import Case
from locum.support.errors import UserError
from locum.support.files import make_private_folder
from locum.support.progress import say

if TYPE_CHECKING:
    from locum.serving.routing import Segmented


def local_log(ledger: Ledger, site: str) -> PredictionLog | None:
    """Returns None for an export, a read-only run, and a deployment, whose sites keep their own."""
    folder = SiteFolder.in_run(ledger.run, site)
    is_kept_here = not (ledger.state.is_deployed or (ledger.run / SEAL_NAME).exists())
    nearest = next(path for path in (folder.path, *folder.path.parents) if os.path.isdir(path))  # noqa: PTH112
    if not (is_kept_here and os.access(nearest, os.W_OK | os.X_OK)):
        return None
    make_private_folder(folder.path.parent)
    folder.path.mkdir(exist_ok=True)
    return PredictionLog(folder)


def note_locally(
    ledger: Ledger, case: Case, segmented: "Segmented", mask: Path | None, *, is_routed: bool
) -> None:
    """A routed scan may be anyone's, so it says nothing about that site's scanners."""
    site = ledger.state.sites.get(segmented.site)
    is_served = not is_routed and site is not None and segmented.card.version == site.version
    if log := local_log(ledger, segmented.site):
        log.note(case, segmented, mask, is_served=is_served)


def monitor(run: Path, *, site: str, corrected: Path | None = None) -> list[DailyScan]:
    """Returns the site's logged scans, after scoring the `corrected` masks in a folder."""
    ledger = Ledger.open(run)
    version = ledger.state.site(site).version
    if ledger.state.is_deployed:
        raise UserError(f"{run}: is a deployment's. Run `locum site monitor` at the hospital.")
    log = PredictionLog(SiteFolder.in_run(run, site))
    if corrected:
        from locum.clients.corrections import hand_back

        if not version:
            raise UserError(f"Site '{site}' serves no version to compare corrections with.")
        hand_back(corrected, log, Card.of(ledger.state, version), site)
    post_alarms(ledger, site)
    return daily_scans(log)


def post_alarms(ledger: Ledger, site: str) -> None:
    """Records an alarm that has been raised or has ended, with the aggregates up to now."""
    if not (log := local_log(ledger, site)):
        return
    scans, size = daily_scans(log), ledger.state.scenario.site(site).smallest_group

    def report(current: Ledger) -> facts.ScansMonitored:
        found = summary(scans, after=current.state.sites[site].scans_reported, size=size)
        return facts.ScansMonitored(site=site, traffic=None, **dict(found))

    alarm = report(ledger).alarm
    if not ledger.state.sites[site].is_news(alarm):
        return
    news = f"{site} raises a drift alarm." if alarm else f"The drift alarm at {site} has ended."
    # An entry with a key that the run has never seen would fail its verification.
    signers = {entry.signer for entry in ledger.entries}
    if keys.key_path().exists() and keys.Signer().public in signers:
        from locum.api.interventions import record

        record(ledger.run, report)
        say(f"{news} See `locum status`.")
    else:
        say(f"{news} It is recorded when the run's owner next uses `locum monitor`.")
