"""What may happen to a site after it has joined."""

from pathlib import Path
from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from locum.scenario.fields import Day, Identifier, NumberOrName, OneOrMore, Settings, Text
from locum.scenario.simulation import Simulation
from locum.scenario.source import Cell

Action = Literal["offline", "online", "new_data", "rollback", "release"]


class Delivery(Settings):
    """Where a site's new cases are. A key that is left out keeps the site's own setting."""

    data: Path | None = None
    images: Text | None = None
    masks: Text | None = None
    table: Path | None = None
    where: dict[str, OneOrMore[Cell]] | None = None
    labels: dict[str, OneOrMore[NumberOrName]] | None = None
    drop: OneOrMore[NumberOrName] | None = None
    patient: Text | None = None
    split: Path | None = None
    simulate: Simulation | None = None


class Event(Delivery):
    date: Day
    site: Identifier
    do: Action
    reason: Text | None = None
    to: PositiveInt | None = None
    """The version that a rollback returns to."""

    @property
    def delivered(self) -> list[str]:
        """The keys that describe new cases."""
        return [key for key in Delivery.model_fields if getattr(self, key) is not None]

    @model_validator(mode="after")
    def _has_only_its_own_keys(self) -> Self:
        if self.delivered and self.do != "new_data":
            raise ValueError(f"has '{self.delivered[0]}', which only new_data takes. Remove it")
        if self.to and self.do != "rollback":
            raise ValueError("has 'to', which only rollback takes. Remove it")
        return self
