"""Moves cases that sites agreed to share, and records each parcel coming in and going out."""

import shutil
from collections.abc import Collection, Sequence
from typing import get_args

from locum import protocol
from locum.audit import facts
from locum.audit.ledger import Ledger
from locum.audit.store import REPORT_FILE, ParcelStore
from locum.scenario.source import Consent, Lending
from locum.server.link import Link, SiteFailure
from locum.support.progress import say
from locum.support.seeds import seed_for


def purge(ledger: Ledger, site: str, *, keep: Collection[Consent] = ()) -> None:
    """Deletes the coordinator's copies of a site's cases, except for the purposes in `keep`."""
    for purpose in get_args(Consent):
        folder = ParcelStore(ledger.run, site, purpose).folder
        if purpose not in keep and (folder.exists() or purpose in ledger.state.sites[site].lent):
            if purpose == "previews":  # The report may hold them too.
                (ledger.run / REPORT_FILE).unlink(missing_ok=True)
            if folder.exists():
                shutil.rmtree(folder)
            ledger.append(facts.CasesPurged(site=site, purpose=purpose))
            say(f"  what {site} shared for {purpose} was deleted")


class Lender:
    """Collects the cases that sites share for one purpose, and delivers them to other sites."""

    def __init__(self, ledger: Ledger, link: Link, purpose: Lending, share: float) -> None:
        self._ledger, self._state, self._link = ledger, ledger.state, link
        self.purpose, self._share = purpose, share

    def collect(self) -> None:
        """Collects cases as soon as a site is online, as it may be gone when they are needed."""
        for site in self._state.trainers(online=True):
            agrees = self.purpose in self._state.sites[site].holdings.shares
            if agrees and self._share and not self._parcels(site):
                self._collect_from(site)

    def sites(self, *, besides: str) -> list[str]:
        """Returns the sites whose cases are still in the store, from which they may be deleted."""
        return sorted(site for site in self._state.sites if site != besides and self._parcels(site))

    def deliver(self, sites: Sequence[str], *, to: str) -> tuple[protocol.Loan, ...]:
        for site in sites:
            for digest in self._parcels(site):
                answer = self._link.ask(to, protocol.Borrow(), self._store(site).get(digest))
                self._ledger.append(
                    facts.CasesDelivered(
                        site=site,
                        to=to,
                        purpose=self.purpose,
                        sha256=digest,
                        cases=answer.body.cases,
                        traffic=answer.traffic,
                    )
                )
        return tuple(
            protocol.Loan(task=self._state.task(site), parcels=self._parcels(site))
            for site in sites
        )

    def _collect_from(self, site: str) -> None:
        seed = seed_for("lend", self._state.scenario.seed, site)
        index = cases = 0
        parcel_count = 1  # Each reply gives the real number.
        while index < parcel_count:
            request = protocol.Lend(
                **protocol.work_fields(self._state, site),
                purpose=self.purpose,
                share=self._share,
                seed=seed,
                parcel=index,
            )
            answer = self._link.ask(site, request)
            if not answer.payload:
                raise SiteFailure(site, "sent an empty parcel")
            parcel_count = answer.body.parcels
            cases += answer.body.cases
            self._ledger.append(
                facts.CasesCollected(
                    site=site,
                    purpose=self.purpose,
                    sha256=self._store(site).put(answer.payload),
                    parcel=index,
                    **answer.body.model_dump(),
                    traffic=answer.traffic,
                )
            )
            if self._state.sites[site].presence == "left":  # It was revoked meanwhile.
                purge(self._ledger, site)
                return
            index += 1
        say(f"  {site} shares {cases} training cases for {self.purpose}")

    def _parcels(self, site: str) -> tuple[str, ...]:
        """Returns the digests of a site's parcels, or none unless all of them are in the store."""
        collected = self._state.sites[site].lent.get(self.purpose, [])
        digests = tuple(parcel.sha256 for parcel in collected)
        is_whole = collected and len(collected) == collected[0].parcels
        return digests if is_whole and all(map(self._store(site).has, digests)) else ()

    def _store(self, site: str) -> ParcelStore:
        return ParcelStore(self._ledger.run, site, self.purpose)
