"""What may happen to a site after it has joined."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from locum.scenario.fields import Day, Identifier, NumberOrName, OneOrMore, Settings, Text
from locum.scenario.simulation import Simulation
from locum.scenario.source import Cell

Action = Literal["offline", "online", "new_data", "rollback", "release", "stream"]
STREAM_KEYS = ("days", "changes", "visit_after")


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
    days: int | None = Field(default=None, ge=1, le=3660)
    """How long a stream lasts. It brings one scan a day."""
    changes: Day | None = None
    """The day from which a stream's scans come from the scanner under `simulate`."""
    visit_after: NonNegativeInt | None = None
    """How many days after a drift alarm the site has cases from that scanner, and gets a visit."""

    @property
    def delivered(self) -> list[str]:
        """The keys that describe new cases."""
        return [key for key in Delivery.model_fields if getattr(self, key) is not None]

    @model_validator(mode="after")
    def _has_only_its_own_keys(self) -> Self:
        taken = ["simulate"] if self.do == "stream" else []
        if self.do != "new_data" and (odd := [key for key in self.delivered if key not in taken]):
            raise ValueError(f"has '{odd[0]}', which only new_data takes. Remove it")
        given = [key for key in STREAM_KEYS if getattr(self, key) is not None]
        if self.do != "stream" and given:
            raise ValueError(f"has '{given[0]}', which only stream takes. Remove it")
        if self.do == "stream" and not self.days:
            raise ValueError("does not say how long the stream lasts. Add 'days: 40'")
        has_change = self.changes and self.simulate
        if self.do == "stream" and (self.simulate or len(given) > 1) and not has_change:
            raise ValueError("needs both 'changes' and the new scanner under 'simulate'. Add them")
        if self.to and self.do != "rollback":
            raise ValueError("has 'to', which only rollback takes. Remove it")
        return self
