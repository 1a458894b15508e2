"""A site's own settings: where its cases are, and how to read them."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator, model_validator

from locum.scenario.fields import AlsoWritten, NumberOrName, OneOrMore, Settings, Text

Modality = Annotated[
    Literal["CT", "MR", "other"],
    BeforeValidator(
        lambda name: {"ct": "CT", "mr": "MR", "mri": "MR"}.get(str(name).lower(), name)
    ),
    AlsoWritten(lambda _: [{"enum": ["ct", "mr", "MRI", "mri"]}]),
]
Cell = Annotated[str, AlsoWritten(lambda _: [{"type": ["number", "boolean"]}])]

Consent = Literal["previews", "rehearsal", "pooling"]
Lending = Literal["rehearsal", "pooling"]
"""The consents under which whole cases leave a site."""


DISTINCT = "distinct"
"""The value of 'patient' which says that each case is another patient's."""


class Source(Settings):
    data: Path | None = None
    images: Text | None = None
    masks: Text | None = None
    channels: OneOrMore[NumberOrName] = ()
    modality: OneOrMore[Modality] = ()
    table: Path | None = None
    where: dict[str, OneOrMore[Cell]] = Field(default_factory=dict)
    labels: dict[str, Annotated[OneOrMore[NumberOrName], Field(min_length=1)]] = Field(
        default_factory=dict
    )
    drop: OneOrMore[NumberOrName] = ()
    ignore: OneOrMore[NumberOrName] = ()
    """What marks the voxels that nobody annotated, besides nnU-Net's label `ignore`."""
    absent: Literal["refuse", "empty", "unknown"] = "refuse"
    """What it means if a case lacks a label."""
    threshold: PositiveFloat | None = None
    """Cuts masks with smoothed edges: a voxel with at least this value gets the value 1."""
    patient: Text | None = None
    split: Path | None = None
    validation: float = Field(default=0.1, gt=0, lt=0.5)
    fewest_validation: int = Field(default=5, ge=0)
    """Validation gets this many patients if the share is less, but no more than 30% for that."""
    test: float = Field(default=0.2, gt=0, le=0.5)
    trains: bool = True
    shares: OneOrMore[Consent] = ()
    group_by: OneOrMore[Text] = ()
    smallest_group: int = Field(default=5, ge=3)
    """A group with fewer test patients than this gets no Dice reported."""

    @field_validator("patient")
    @classmethod
    def _is_table_or_expression(cls, patient: Any) -> Any:
        try:
            if patient and not names_a_table(patient):
                re.compile(patient)
        except re.error as error:
            raise ValueError(f"is neither a CSV file nor a regular expression ({error})") from None
        return patient

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.images is None) != (self.masks is None):
            raise ValueError("has only one of 'images' and 'masks'. Give both patterns")
        keys = [*{key for group in self.labels.values() for key in group}, *self.drop, *self.ignore]
        if repeated := [key for key in keys if keys.count(key) > 1]:
            raise ValueError(
                f"uses {repeated[0]!r} twice in 'labels', 'drop' and 'ignore'. Keep one"
            )
        if 0 in keys and 0 not in self.drop:
            raise ValueError("maps 0, which is always background. Remove it from 'labels'")
        return self


def names_a_table(text: str | Path) -> bool:
    return str(text).lower().endswith((".csv", ".tsv", ".txt"))
