from typing import ClassVar

from locum.methods.base import FINE_TUNING, Method
from locum.scenario.schema import MethodChoice
from locum.scenario.source import Lending


class Joint(Method):
    """One model from all sites' cases at once: the upper bound. It moves patient data."""

    learns_overlap: ClassVar[bool] = True
    consent: ClassVar[Lending | None] = "pooling"

    @property
    def borrowed_share(self) -> float:
        return 1.0

    def bare(self, sites: int) -> MethodChoice | None:
        return FINE_TUNING
