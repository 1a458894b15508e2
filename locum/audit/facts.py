"""Everything that the ledger can say. No fact holds a path, a file name or a patient's id."""

from datetime import date, datetime
from typing import Annotated, Literal

from pydantic import Field

from locum.audit.monitoring import Monitored
from locum.audit.profile import Profile
from locum.audit.recorded_scenario import RecordedScenario
from locum.audit.scores import Scores
from locum.scenario.fields import Settings
from locum.scenario.schema import Baseline, MethodChoice
from locum.scenario.source import Consent
from locum.scenario.training import Plan, Recipe, Task

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
Trigger = Literal["joined", "new_data", "repeat"]
OnePiece = dict[str, tuple[int, ...]]
"""For each site that has taught a model, the labels that its masks show as one piece."""


Population = dict[str, dict[str, int]]
"""How many patients have each value, by column or DICOM tag. Small groups are left out."""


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
    """A hash of every image and mask, and of the subset that each is in."""
    cases: dict[str, int]
    patients: dict[str, int]
    disjoint_by: str
    labels: dict[str, tuple[str, ...]]
    """The labels that the site annotates, and what its masks call each."""
    dropped_values: tuple[int, ...]
    dropped_structures: int
    """Structures are only counted, since they are sometimes named after people."""
    channels: Channels
    shares: tuple[Consent, ...] = ()


class RunStarted(Settings):
    kind: Literal["run_started"] = "run_started"
    scenario: RecordedScenario
    locum: str
    user: str
    deployed: bool = False
    """Real sites connect, and the clock is UTC."""


class ScenarioAmended(Settings):
    kind: Literal["scenario_amended"] = "scenario_amended"
    scenario: RecordedScenario
    changes: tuple[str, ...]
    user: str
    replans: bool = False
    """No model had been trained, and the plan is made anew."""


class StartedFrom(Settings):
    """This run's first version learns from a version of another run."""

    kind: Literal["started_from"] = "started_from"
    name: str
    head: Digest
    """The last hash in the other run's ledger when the version was taken."""
    signer: str
    version: int
    model: Digest
    method: MethodChoice
    tasks: tuple[Task, ...]
    data: dict[str, str]
    withheld: tuple[str, ...] = ()
    """The labels that no gate of the other run had passed."""
    one_piece: OnePiece = Field(default_factory=dict)


class ClockAdvanced(Settings):
    kind: Literal["clock_advanced"] = "clock_advanced"


class SiteJoined(Settings):
    kind: Literal["site_joined"] = "site_joined"
    site: str
    holdings: Holdings
    traffic: Traffic


class PresenceChanged(Settings):
    kind: Literal["presence_changed"] = "presence_changed"
    site: str
    now: Literal["online", "offline", "left"]
    cause: str | None = None


class DataArrived(Settings):
    kind: Literal["data_arrived"] = "data_arrived"
    site: str
    holdings: Holdings
    traffic: Traffic


class DataAmended(Settings):
    """A site's cases are not those on record. Its cached and shared copies are purged."""

    kind: Literal["data_amended"] = "data_amended"
    site: str
    holdings: Holdings
    added: int
    changed: int
    removed: int
    versions: tuple[int, ...]
    """The versions that learnt from a changed or removed case, and their descendants."""
    user: str
    traffic: Traffic


class EventSkipped(Settings):
    """A scripted rollback or release that the same command would have refused."""

    kind: Literal["event_skipped"] = "event_skipped"
    site: str
    action: str
    cause: str


class PlanFixed(Settings):
    kind: Literal["plan_fixed"] = "plan_fixed"
    site: str
    plan: Plan
    recipe: Recipe
    traffic: Traffic | None
    """This is None if the plan comes from a study, or from the run that this one started from."""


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
    """A parcel of one site's training cases reached another site."""

    kind: Literal["cases_delivered"] = "cases_delivered"
    site: str
    to: str
    purpose: Consent
    sha256: Digest
    cases: int
    traffic: Traffic


class CasesPurged(Settings):
    kind: Literal["cases_purged"] = "cases_purged"
    site: str
    purpose: Consent


class TrajectoryPoint(Settings):
    """One point of a validation trajectory: Dice after so many steps of a visit."""

    step: int
    validation: dict[str, float | None]


class Training(Settings):
    """What is recorded about any trained model, whether a version or a baseline."""

    site: str
    visited: tuple[str, ...]
    """Every site that has taught this model or an ancestor, the latest last."""
    data: dict[str, str]
    """The digest of each site whose cases this training used."""
    model: Digest
    """The SHA-256 of the model's file in the store."""
    seed: int
    loss: float
    steps: int
    seconds: float
    environment: dict[str, str]
    trajectory: tuple[TrajectoryPoint, ...]
    traffic: tuple[Traffic, ...]
    one_piece: OnePiece = Field(default_factory=dict)


class VersionTrained(Training):
    kind: Literal["version_trained"] = "version_trained"
    version: int
    parent: int | None
    trigger: Trigger
    turns: tuple[str, ...]
    """The sites whose turn it was: several, where cases are pooled."""


class VisitDiscarded(Settings):
    """A visit's model was never stored, since it diverged or its parent was recalled meanwhile."""

    kind: Literal["visit_discarded"] = "visit_discarded"
    site: str
    cause: Literal["diverged", "recalled"]
    turns: tuple[str, ...] = ()
    baseline: Baseline | None = None
    traffic: tuple[Traffic, ...]


class VisitRequested(Settings):
    kind: Literal["visit_requested"] = "visit_requested"
    site: str
    user: str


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


class VersionProfiled(Settings):
    kind: Literal["version_profiled"] = "version_profiled"
    version: int
    site: str
    profile: Profile | None
    """It is None if the site has too few patients."""
    population: Population = Field(default_factory=dict)
    traffic: Traffic


class ScansMonitored(Monitored):
    kind: Literal["scans_monitored"] = "scans_monitored"
    site: str
    traffic: Traffic | None
    """This is None if `predict` or `monitor` wrote the entry, from the run's own folder."""


class GateDecided(Settings):
    kind: Literal["gate_decided"] = "gate_decided"
    version: int
    site: str
    serves: bool
    waits: bool = False
    """The version passed, and a person must approve it."""
    is_undecided: bool = False
    """There was too little evidence either way. A person may still approve the version."""
    reason: str
    labels: dict[str, bool] | None = None
    """Whether each label that could be judged has passed. An entry of format 1 does not say."""

    @property
    def is_refusal(self) -> bool:
        return not (self.serves or self.waits or self.is_undecided)

    @property
    def words(self) -> str:
        """The outcome and its reason, as every view gives them."""
        return f"refused: {self.reason}" if self.is_refusal else self.reason

    def __str__(self) -> str:
        verb = "serves" if self.serves else "refused" if self.is_refusal else "holds"
        return f"{self.site} {verb} version {self.version}: {self.reason}"


class Intervention(Settings):
    reason: str
    user: str


class Approved(Intervention):
    kind: Literal["approved"] = "approved"
    version: int
    site: str


class RolledBack(Intervention):
    kind: Literal["rolled_back"] = "rolled_back"
    version: int
    site: str


class Released(Intervention):
    kind: Literal["released"] = "released"
    site: str


class Recalled(Intervention):
    kind: Literal["recalled"] = "recalled"
    versions: tuple[int, ...]
    """The version that was named, then its descendants."""


class Applied(Settings):
    """A deployed site has stored what it was ordered to serve."""

    kind: Literal["applied"] = "applied"
    site: str
    version: int | None
    recalled: tuple[int, ...]
    traffic: Traffic


class SiteEnrolled(Settings):
    kind: Literal["site_enrolled"] = "site_enrolled"
    site: str
    key: str
    user: str


class SiteRevoked(Intervention):
    kind: Literal["site_revoked"] = "site_revoked"
    site: str


class SignerChanged(Settings):
    """This is the first entry with a new key."""

    kind: Literal["signer_changed"] = "signer_changed"
    user: str


class KeyTrusted(Intervention):
    """Whoever trusts this entry's signer may trust that key too."""

    kind: Literal["key_trusted"] = "key_trusted"
    key: Digest


class OlderCopyContinued(Settings):
    """The signer had taken this run further in another folder."""

    kind: Literal["older_copy_continued"] = "older_copy_continued"
    head: Digest
    user: str


class TornLineSetAside(Settings):
    """An unfinished last line, which a crash left, was moved to a file of its own."""

    kind: Literal["torn_line_set_aside"] = "torn_line_set_aside"
    sha256: str


Fact = (
    (RunStarted | ScenarioAmended | StartedFrom | PlanFixed | ClockAdvanced | EventSkipped)
    | (SiteJoined | PresenceChanged | DataArrived | DataAmended)
    | (CasesCollected | CasesDelivered | CasesPurged)
    | (VersionTrained | VisitDiscarded | VisitRequested | BaselineTrained)
    | (VersionScored | BaselineScored | GateDecided)
    | (VersionProfiled | ScansMonitored)
    | (Approved | RolledBack | Released | Recalled)
    | (SiteEnrolled | SiteRevoked | Applied)
    | (SignerChanged | KeyTrusted | OlderCopyContinued | TornLineSetAside)
)


class Entry(Settings):
    """One line of the ledger."""

    format: int
    index: int
    time: datetime
    simulated_date: date | None
    scripted: bool
    """The entry records an event of the scenario's timeline."""
    fact: Fact = Field(discriminator="kind")
    previous: str | None
    signer: str
    """An Ed25519 public key."""
    hash: str
    signature: str

    @property
    def day(self) -> date:
        return self.simulated_date or self.time.date()

    def day_on(self, *, simulated_clock: bool) -> date:
        """Return the entry's day. Before a simulated clock's first date, that is `date.min`."""
        return (self.simulated_date or date.min) if simulated_clock else self.time.date()
