"""What a deployment's sites are doing now. This is not part of the ledger."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from locum.audit.stored import Stored

FILE_NAME = ".activity.json"


class Activity(Stored):
    sites: dict[str, tuple[str, datetime]] = Field(default_factory=dict)
    """What each busy site is doing, and since when."""

    @classmethod
    def of(cls, run: Path) -> "Activity":
        return cls.read(run / FILE_NAME, "Delete it") if (run / FILE_NAME).exists() else cls()

    def updated(self, run: Path, busy: Mapping[str, str]) -> "Activity":
        """Return the current activity, and write it to the run's folder if it has changed."""
        kept = {site: job for site, job in self.sites.items() if busy.get(site) == job[0]}
        now = Activity(sites={site: (job, datetime.now(UTC)) for site, job in busy.items()} | kept)
        if now != self:
            with suppress(OSError):  # A full disk must not stop the coordinator here.
                now.write(run / FILE_NAME)
        return now
