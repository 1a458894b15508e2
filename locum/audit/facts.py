"""Everything that the ledger can say. No fact holds a path, a file name or a patient's id."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from locum.audit.scores import Scores
from locum.scenario.fields import Settings
from locum.scenario.schema import Baseline, MethodChoice, Scenario
from locum.scenario.source import Consent
from locum.scenario.training import Plan, Recipe

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Traffic(Settings):
    """The message that brought a fact about, and its reply."""

    site: str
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
    traffic: Traffic | None
    """None if a study fixed it, for all its runs."""


class CasesCollected(Settings):
    """A parcel of a site's training cases reached the coordinator's store."""

    kind: Literal["cases_collected"] = "cases_collected"
    site: str
    purpose: Consent
    sha256: Digest
    cases: int
    parcel: int
    parcels: int
    traffic: Traffic


class CasesDelivered(Settings):
    kind: Literal["cases_delivered"] = "cases_delivered"
    site: str
    to: str
    purpose: Consent
    sha256: Digest
    cases: int
    traffic: Traffic


class Point(Settings):
    """Of a trajectory."""

    step: int
    validation: dict[str, float | None]


class Training(Settings):
    site: str
    visited: tuple[str, ...]
    """Every site that has taught this model or an ancestor, the latest last."""
    data: dict[str, str]
    """The digest of each site whose cases this training used."""
    model: Digest
    """The SHA-256 of its file in the store."""
    seed: int
    loss: float
    steps: int
    seconds: float
    environment: dict[str, str]
    trajectory: tuple[Point, ...]
    traffic: tuple[Traffic, ...]


class VersionTrained(Training):
    kind: Literal["version_trained"] = "version_trained"
    version: int
    parent: int | None


class BaselineTrained(Training):
    kind: Literal["baseline_trained"] = "baseline_trained"
    baseline: Baseline
    method: MethodChoice


class VersionScored(Scores):
    kind: Literal["version_scored"] = "version_scored"
    version: int
    site: str
    traffic: Traffic


class BaselineScored(Scores):
    kind: Literal["baseline_scored"] = "baseline_scored"
    baseline: Baseline
    model: Digest
    site: str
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
    | CasesCollected
    | CasesDelivered
    | BaselineTrained
    | BaselineScored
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
