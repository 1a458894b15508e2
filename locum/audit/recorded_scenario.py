"""A scenario as the ledger stores it.

This is a stored format, and the user's YAML is not: if a key there is renamed, only `of` and
`restored` change. A site's or an event's key is stored only if it is listed here, so a new one
that may hold a path or a patient's id stays out of the record.
"""

from datetime import date
from typing import Self

from pydantic import Field, JsonValue

from locum.scenario.fields import Day, Settings
from locum.scenario.schema import Scenario

Section = dict[str, JsonValue]


class _Site(Settings, extra="ignore"):
    name: str
    title: str | None
    joins: date | None
    leaves: date | None
    trains: bool
    shares: tuple[str, ...]
    simulate: Section | None
    channels: tuple[int | str, ...]
    modality: tuple[str, ...]
    absent: str
    validation: float
    fewest_validation: int | None = None
    test: float
    group_by: tuple[str, ...]
    smallest_group: int


class _Event(Settings, extra="ignore"):
    date: date
    site: str
    do: str
    reason: str | None
    to: int | None
    days: int | None = None
    changes: Day | None = None
    visit_after: int | None = None
    simulate: Section | None


class _Origin(Settings, extra="ignore"):
    version: int | None


class RecordedScenario(Settings):
    name: str
    labels: tuple[str, ...]
    overlapping: bool = False
    intended_use: str | None = None
    method: Section
    network: Section = Field(default_factory=dict)
    training: Section
    plan: Section
    gate: Section
    baselines: tuple[str, ...]
    analysis: Section
    start_from: _Origin | None
    seed: int
    split_seed: int
    fold: str | None = None
    sites: tuple[_Site, ...]
    events: tuple[_Event, ...]

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        return cls.model_validate(scenario.model_dump(mode="json"))

    def restored(self) -> Scenario:
        return Scenario.model_validate(self.model_dump(exclude_unset=True))


def public(scenario: Scenario) -> Scenario:
    """Return as much of the scenario as the coordinator and the ledger may know."""
    return RecordedScenario.of(scenario).restored()
