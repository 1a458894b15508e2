"""Everything that the ledger can say. No fact holds a path, a file name or a patient's id."""

import math
from collections.abc import Iterable
from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from locum.scenario.fields import Settings
from locum.scenario.schema import Scenario
from locum.scenario.training import Plan, Recipe

DiceByLabel = dict[str, float | None]
"""The mean over cases. None where no case had the label in either mask."""


def mean_of_measured(scores: Iterable[float | None]) -> float | None:
    measured = [score for score in scores if score is not None]
    return math.fsum(measured) / len(measured) if measured else None


class Traffic(Settings):
    """The message that brought a fact about, and its reply."""

    message: str
    bytes_to_site: int
    bytes_from_site: int


class Channels(Settings):
    """How a site's files become the model's input."""

    stored: int
    picked: tuple[int, ...]
    files: tuple[str, ...]
    """The name of each channel's file, where they are separate."""
    has_time_frames: bool


class Holdings(Settings):
    """A site's data, in aggregate."""

    digest: str
    """Of every image and mask, and the subset that each is in."""
    cases: dict[str, int]
    patients: dict[str, int]
    disjoint_by: str
    labels: dict[str, tuple[str, ...]]
    """The labels that the site annotates, and what its masks call each."""
    dropped_values: tuple[int, ...]
    dropped_structures: int
    """Only counted, since structures are sometimes named after people."""
    channels: Channels


class RunStarted(Settings):
    kind: Literal["run_started"] = "run_started"
    scenario: Scenario
    locum: str
    user: str


class ScenarioExtended(Settings):
    kind: Literal["scenario_extended"] = "scenario_extended"
    scenario: Scenario
    user: str


class SiteJoined(Settings):
    kind: Literal["site_joined"] = "site_joined"
    site: str
    holdings: Holdings
    traffic: Traffic


class SiteLeft(Settings):
    kind: Literal["site_left"] = "site_left"
    site: str


class PlanFixed(Settings):
    kind: Literal["plan_fixed"] = "plan_fixed"
    site: str
    plan: Plan
    recipe: Recipe
    traffic: Traffic


class VersionTrained(Settings):
    kind: Literal["version_trained"] = "version_trained"
    version: int
    parent: int | None
    site: str
    model: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    """The SHA-256 of its file in the store."""
    seed: int
    loss: float
    seconds: float
    environment: dict[str, str]
    traffic: Traffic


class VersionScored(Settings):
    kind: Literal["version_scored"] = "version_scored"
    version: int
    site: str
    validation: DiceByLabel
    test: DiceByLabel
    traffic: Traffic


class GateDecided(Settings):
    kind: Literal["gate_decided"] = "gate_decided"
    version: int
    site: str
    serves: bool
    reason: str


class RolledBack(Settings):
    kind: Literal["rolled_back"] = "rolled_back"
    version: int
    site: str
    reason: str
    user: str


class Released(Settings):
    kind: Literal["released"] = "released"
    site: str
    reason: str
    user: str


class TornLineSetAside(Settings):
    kind: Literal["torn_line_set_aside"] = "torn_line_set_aside"
    sha256: str


Fact = (
    RunStarted
    | ScenarioExtended
    | SiteJoined
    | SiteLeft
    | PlanFixed
    | VersionTrained
    | VersionScored
    | GateDecided
    | RolledBack
    | Released
    | TornLineSetAside
)


class Entry(Settings):
    format: int
    index: int
    time: datetime
    simulated_date: date | None
    fact: Fact = Field(discriminator="kind")
    previous: str | None
    hash: str
