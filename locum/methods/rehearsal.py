from typing import ClassVar

from locum.methods.headed import Headed
from locum.scenario.fields import Fraction
from locum.scenario.source import Consent


class Rehearsal(Headed):
    """Trains on a seeded share of every earlier site's cases too. It moves patient data."""

    consent: ClassVar[Consent | None] = "rehearsal"

    share: Fraction = 0.25
    """Of each site's training cases, rounded up."""

    @property
    def borrowed_share(self) -> float:
        return self.share
