from typing import ClassVar

from locum.methods.base import FINE_TUNING, Method
from locum.scenario.schema import MethodChoice
from locum.scenario.source import Consent


class Joint(Method):
    """One model from all sites' cases at once: the upper bound. It moves patient data."""

    consent: ClassVar[Consent | None] = "pooling"

    @property
    def borrowed_share(self) -> float:
        return 1.0

    def bare(self, sites: int) -> MethodChoice | None:
        return FINE_TUNING
