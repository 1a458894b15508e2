"""Every message between the coordinator and a site.

A message is one JSON body and at most one array, which holds a whole safetensors file: a
deployment pays about a tenth of a second for each array.
"""

from datetime import date
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import Field, NonNegativeInt, PositiveInt

from locum import __version__
from locum.audit.card import Card
from locum.audit.facts import Digest, Holdings, OnePiece, Population
from locum.audit.monitoring import Monitored
from locum.audit.profile import Profile
from locum.audit.scores import Scores
from locum.audit.state import State
from locum.imaging.fingerprint import Fingerprint
from locum.scenario.fields import Fraction, Identifier, Settings
from locum.scenario.schema import MethodChoice
from locum.scenario.source import Lending
from locum.scenario.training import Plan, Recipe, Task

Reply = TypeVar("Reply", bound=Settings)

# The keys of the configuration that a runtime gives the ServerApp and the ClientApp.
RUN_FOLDER = "run-folder"
SITE_FOLDER = "site-folder"
COMMON_FOLDER = "common-folder"
DEVICE = "device"
UNTIL = "until"
SITES = "sites"
PARTITION = "partition-id"
HOURS_PER_REQUEST = "hours-per-request"

PREVIEW_SIDE = 384
"""The longest side that a preview may have, in pixels."""

Deliveries = Annotated[int, Field(ge=0, le=10_000)]
"""How many of a site's deliveries, or arrivals of new data, a request takes into account."""


class Failure(IntEnum):
    """A site that fails sends only this code and a count. Flower's own codes are below 100."""

    BAD_DATA = 100
    OUT_OF_MEMORY = 101
    DISK_FULL = 102
    INTERNAL = 103
    OTHER_VERSION = 104
    REFUSED = 105


class Identity(Settings):
    site: str


class Counted(Settings):
    """A site's holdings (its data in aggregate), and how its cases differ from those on record."""

    holdings: Holdings
    added: int
    changed: int
    removed: int
    outdated: tuple[str, ...]
    """The digests of earlier holdings with a training case that was changed or removed since."""


class Trained(Settings):
    loss: float | None
    """The loss, or None if it is not finite."""
    steps: PositiveInt
    seconds: float
    environment: dict[str, str]
    one_piece: OnePiece
    """The labels that form one piece, at this site and at each whose cases it has borrowed."""


class Lent(Settings):
    cases: int
    parcels: int


class Borrowed(Settings):
    cases: int


class Served(Settings):
    """The hash of the model that the site served before, and of the one that it has stored."""

    before: Digest | None
    model: Digest | None


class Profiled(Settings):
    profile: Profile | None
    population: Population = Field(default_factory=dict)


class Loan(Settings):
    """Another site's cases to train on, named by the parcels (batches) in which they came."""

    task: Task
    parcels: tuple[Digest, ...]


class Rival(Settings):
    """A model that the site has scored before, to compare another with."""

    key: Digest
    labels: tuple[str, ...]
    with_training: bool
    """Whether both learnt from the training cases at the same visit, so that those are fair."""


class Request(Settings, Generic[Reply]):
    """Sites distrust requests: no field is a path or names code, and none can widen `shares`."""

    message_type: ClassVar[str]
    reply: ClassVar[type[Settings]]
    is_brief: ClassVar[bool] = True
    doing: ClassVar[str] = "answering"
    """What a site is busy with until it replies."""


class Identify(Request[Identity]):
    message_type = "query.identify"
    reply = Identity


class CountCases(Request[Counted]):
    """Asks for a site's holdings when it joins, when new data arrives, and when a run resumes."""

    message_type = "query.census"
    reply = Counted

    deliveries: Deliveries
    known: Digest | None
    """The digest of the data that the ledger has on record."""


class Describe(Request[Fingerprint]):
    """Asks the first site that trains, and no other, for the statistics that fix the plan."""

    message_type = "query.describe"
    reply = Fingerprint


class Work(Request[Reply], Generic[Reply]):
    """A request that uses the site's preprocessed cases, and so may take long."""

    is_brief = False

    plan: Plan
    recipe: Recipe
    deliveries: Deliveries
    holdings: Digest
    """The digest of the data that the ledger has on record. A site works on no other."""


class Lend(Work[Lent]):
    """Asks for one parcel of training cases, which the site sends if its `shares` allows that."""

    message_type = "query.lend"
    reply = Lent
    doing = "packing the cases that it shares"

    purpose: Lending
    share: Fraction
    seed: int
    parcel: NonNegativeInt


class Borrow(Request[Borrowed]):
    """Brings a parcel of another site's cases, which the site deletes after its next training."""

    message_type = "query.borrow"
    reply = Borrowed


class Train(Work[Trained]):
    """Asks a site to train the attached model, or a new one if none is attached.

    The reply carries the trained model, with what the method measured.
    """

    message_type = "train"
    reply = Trained
    doing = "training"

    method: MethodChoice
    visited: tuple[Task, ...]
    """The tasks on which the attached model has trained."""
    task: Task
    loans: tuple[Loan, ...]
    seed: int
    span: tuple[int, int] | None
    snapshots_at: tuple[int, ...]


class Inference(Work[Reply], Generic[Reply]):
    """A request for which the site runs the attached model on its cases."""

    method: MethodChoice
    visited: tuple[Task, ...]
    site: Identifier
    """The site whose head to use. The ledger knows a site by its key, not by its own settings."""
    pruned: tuple[int, ...]
    """The labels whose stray pieces are removed."""


class MakeProfile(Inference[Profiled]):
    """Asks what the site's scans are like, and how the attached model does on them."""

    message_type = "query.profile"
    reply = Profiled
    doing = "measuring its profile"


class Score(Inference[Scores]):
    """Asks a site to score the attached model. The reply may carry a preview."""

    message_type = "evaluate"
    reply = Scores
    doing = "scoring"

    tolerance: float
    validation_only: bool
    with_training: bool
    """Whether to score some training patients too, since the model has learnt from them."""
    against: tuple[Rival, ...]
    preview: Literal["patient", "phantom"] | None
    """What a picture of a test case may show. The site sends none that it has not allowed."""


class Serve(Request[Served]):
    """Brings the model that the site is to serve from now on, if any."""

    message_type = "query.serve"
    reply = Served
    doing = "applying an order"

    card: Card | None
    recalled: tuple[Digest, ...]


class Monitor(Request[Monitored]):
    """Asks how the site's daily work has gone since the scan with this number."""

    message_type = "query.monitor"
    reply = Monitored

    after: NonNegativeInt


class SegmentStream(Request[Monitored]):
    """As `Monitor`, once a simulated site has segmented so many scans with the attached model."""

    message_type = "query.stream"
    reply = Monitored
    is_brief = False

    after: NonNegativeInt
    card: Card
    day: date
    scans: PositiveInt


class AnnotateStream(Request[Identity]):
    """Has a simulated site add annotated cases from its new scanner."""

    message_type = "query.annotate"
    reply = Identity


def work_fields(state: State, site: str) -> dict[str, Any]:
    """Returns the fields that every `Work` request to this site has."""
    known = state.sites[site]
    return {
        "plan": state.plan,
        "recipe": state.recipe,
        "deliveries": known.deliveries,
        "holdings": known.holdings.digest,
    }


def pack(body: Settings, payload: bytes | None = None) -> RecordDict:
    record = ConfigRecord({"json": body.model_dump_json(), "locum": __version__})
    content = RecordDict({"body": record})
    if payload:
        content["payload"] = ArrayRecord({"safetensors": Array(np.frombuffer(payload, np.uint8))})
    return content


def unpack(kind: type[Reply], content: RecordDict) -> tuple[Reply, bytes | None]:
    body = kind.model_validate_json(str(content.config_records["body"]["json"]))
    record = content.array_records.get("payload")
    return body, record["safetensors"].numpy().tobytes() if record else None


def version_of(content: RecordDict) -> object:
    return content.config_records["body"]["locum"]


def size_of(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
