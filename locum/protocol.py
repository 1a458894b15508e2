"""Every message between the coordinator and a site.

A message is one JSON body and at most one array, which holds a whole safetensors file: a
deployment pays about a tenth of a second for each array.
"""

from enum import IntEnum
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict
from pydantic import Field, NonNegativeInt, PositiveInt

from locum import __version__
from locum.audit.card import Card
from locum.audit.facts import Digest, Holdings, OnePiece
from locum.audit.scores import Scores
from locum.audit.state import State
from locum.imaging.fingerprint import Fingerprint
from locum.scenario.fields import Fraction, Identifier, Settings
from locum.scenario.schema import MethodChoice
from locum.scenario.source import Lending
from locum.scenario.training import Plan, Recipe, Task

Reply = TypeVar("Reply", bound=Settings)

# What a runtime tells the two apps.
RUN_FOLDER = "run-folder"
SITE_FOLDER = "site-folder"
COMMON_FOLDER = "common-folder"
DEVICE = "device"
UNTIL = "until"
SITES = "sites"
PARTITION = "partition-id"
PATIENCE = "hours-per-request"

PREVIEW_SIDE = 384
"""In pixels, at most."""

Deliveries = Annotated[int, Field(ge=0, le=10_000)]
"""How many arrivals of new data count."""


class Failure(IntEnum):
    """All that crosses when a site fails, with a count. Flower's own codes are below 100."""

    BAD_DATA = 100
    OUT_OF_MEMORY = 101
    DISK_FULL = 102
    INTERNAL = 103
    OTHER_VERSION = 104
    REFUSED = 105


class Identity(Settings):
    site: str


class Counted(Settings):
    holdings: Holdings
    added: int
    changed: int
    removed: int
    outdated: tuple[str, ...]
    """The digests of earlier holdings with a training case that was changed or removed since."""


class Trained(Settings):
    loss: float | None
    """None if it is not finite."""
    steps: PositiveInt
    seconds: float
    environment: dict[str, str]
    one_piece: OnePiece
    """Of the site itself, and of those whose cases it has borrowed."""


class Lent(Settings):
    cases: int
    parcels: int


class Borrowed(Settings):
    cases: int


class Served(Settings):
    before: Digest | None
    model: Digest | None


class Loan(Settings):
    task: Task
    parcels: tuple[Digest, ...]


class Request(Settings, Generic[Reply]):
    """A site distrusts it: no field is a path or names code, and none can widen its `shares`."""

    message_type: ClassVar[str]
    reply: ClassVar[type[Settings]]
    is_brief: ClassVar[bool] = True
    doing: ClassVar[str] = "answering"
    """What a site is busy with until it replies."""


class Identify(Request[Identity]):
    message_type = "query.identify"
    reply = Identity


class CountCases(Request[Counted]):
    """When a site joins, when new data arrives, and when a run goes on."""

    message_type = "query.census"
    reply = Counted

    deliveries: Deliveries
    known: Digest | None
    """The digest of the data that the record knows."""


class Describe(Request[Fingerprint]):
    """Only the first site that trains is asked this."""

    message_type = "query.describe"
    reply = Fingerprint


class Work(Request[Reply], Generic[Reply]):
    is_brief = False

    plan: Plan
    recipe: Recipe
    deliveries: Deliveries
    holdings: Digest
    """The digest of the data that the record knows. A site works on no other."""


class Lend(Work[Lent]):
    """Its reply comes with one parcel of training cases, if the site's `shares` allows that."""

    message_type = "query.lend"
    reply = Lent
    doing = "packing the cases that it shares"

    purpose: Lending
    share: Fraction
    seed: int
    parcel: NonNegativeInt


class Borrow(Request[Borrowed]):
    """Comes with a parcel, which the site deletes after its next training."""

    message_type = "query.borrow"
    reply = Borrowed


class Train(Work[Trained]):
    """Comes with a model, except at first. So does its reply, with what the method measured."""

    message_type = "train"
    reply = Trained
    doing = "training"

    method: MethodChoice
    visited: tuple[Task, ...]
    """Where that model has trained."""
    task: Task
    loans: tuple[Loan, ...]
    seed: int
    span: tuple[int, int] | None
    snapshots_at: tuple[int, ...]


class Score(Work[Scores]):
    """Comes with a model. Its reply may come with a preview."""

    message_type = "evaluate"
    reply = Scores
    doing = "scoring"

    method: MethodChoice
    visited: tuple[Task, ...]
    site: Identifier
    """Whose head to use. The record knows a site by its key, and not by its own settings."""
    pruned: tuple[int, ...]
    """The labels whose stray pieces are removed."""
    tolerance: float
    validation_only: bool
    preview: Literal["patient", "phantom"] | None
    """What a picture of a test case may show. The site sends none that it has not allowed."""


class Serve(Request[Served]):
    """Comes with the model that the site is to serve from now on, if any."""

    message_type = "query.serve"
    reply = Served
    doing = "applying an order"

    card: Card | None
    recalled: tuple[Digest, ...]


def about(state: State, site: str) -> dict[str, Any]:
    """The fields of all `Work`."""
    known = state.sites[site]
    data = {"deliveries": known.deliveries, "holdings": known.holdings.digest}
    return {"plan": state.plan, "recipe": state.recipe, **data}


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
