"""Every message between the coordinator and a site.

A message is one JSON body and at most one array, which holds a whole safetensors file: a
deployment pays seconds for each message and a tenth of one for each array.
"""

from enum import IntEnum
from typing import ClassVar, Generic, TypeVar

import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, RecordDict

from locum.audit.facts import DiceByLabel, Holdings
from locum.imaging.fingerprint import Fingerprint
from locum.scenario.fields import Settings
from locum.scenario.schema import MethodChoice
from locum.scenario.training import Plan, Recipe

Reply = TypeVar("Reply", bound=Settings)

# What a runtime tells the two apps.
RUN_FOLDER = "run-folder"
SITE_FOLDER = "site-folder"
DEVICE = "device"


class Failure(IntEnum):
    """All that crosses when a site fails, with a count. Flower's own codes are below 100."""

    BAD_DATA = 100
    OUT_OF_MEMORY = 101
    DISK_FULL = 102
    INTERNAL = 103


class Identity(Settings):
    site: str


class Trained(Settings):
    loss: float | None
    """None if it is not finite."""
    seconds: float
    environment: dict[str, str]


class Scored(Settings):
    validation: DiceByLabel
    test: DiceByLabel


class Request(Settings, Generic[Reply]):
    message_type: ClassVar[str]
    reply: ClassVar[type[Settings]]


class Identify(Request[Identity]):
    message_type = "query.identify"
    reply = Identity


class Join(Request[Holdings]):
    """Check and split the site's cases."""

    message_type = "query.join"
    reply = Holdings


class Describe(Request[Fingerprint]):
    """Only the first site that trains is asked this."""

    message_type = "query.describe"
    reply = Fingerprint


class Work(Request[Reply], Generic[Reply]):
    """Comes with a model, except on the first visit."""

    plan: Plan
    recipe: Recipe
    method: MethodChoice
    visited: tuple[str, ...]
    """The sites at which that model has trained."""
    holdings: str
    """The digest of the data that the record knows. A site works on no other."""


class Train(Work[Trained]):
    """Its reply comes with the new weights, and with what the method measured."""

    message_type = "train"
    reply = Trained

    seed: int


class Score(Work[Scored]):
    message_type = "evaluate"
    reply = Scored


def pack(body: Settings, model: bytes | None = None) -> RecordDict:
    content = RecordDict({"body": ConfigRecord({"json": body.model_dump_json()})})
    if model:
        content["model"] = ArrayRecord({"safetensors": Array(np.frombuffer(model, np.uint8))})
    return content


def unpack(kind: type[Reply], content: RecordDict) -> tuple[Reply, bytes | None]:
    body = kind.model_validate_json(str(content.config_records["body"]["json"]))
    record = content.array_records.get("model")
    return body, record["safetensors"].numpy().tobytes() if record else None


def size_of(content: RecordDict) -> int:
    return sum(record.count_bytes() for record in content.values())
