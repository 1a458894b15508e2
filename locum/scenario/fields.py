"""Field types that the parts of the schema share."""

import re
from collections.abc import Callable
from datetime import date
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
)
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

Item = TypeVar("Item")


class Settings(BaseModel):
    """A pydantic model that is immutable and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


class Choice(Settings):
    """The name of an installed method or network. The other keys are its own to check."""

    model_config = ConfigDict(extra="allow")

    name: str = Field(min_length=1)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _iso_date(value: Any) -> Any:
    try:
        return date.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise ValueError("is not a date. Write it as year-month-day, like 2024-01-15") from None


def _identifier(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise ValueError("is not a valid name. Use up to 64 ASCII letters, digits, '_' and '-'")
    return name


def _part(text: str) -> str:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError("is not a share. Write 2/4 for the second of four parts")
    return text


def _number_or_name(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"-?\d+(\.0*)?", value):
        return int(value.partition(".")[0])
    if isinstance(value, str) and re.fullmatch(r"0x[0-9a-fA-F]+", value):
        return int(value, 16)
    return value


class AlsoWritten:
    """An annotation that adds a validator's shorter forms to the JSON Schema, for editors."""

    def __init__(self, forms: Callable[[JsonSchemaValue], list[JsonSchemaValue]]) -> None:
        self._forms = forms

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        whole = handler(schema)
        return {"anyOf": [whole, *self._forms(handler.resolve_ref_schema(whole))]}


def plain(name: str) -> str:
    """Strip a name of case and punctuation, so that 'Spinal_Cord' matches 'spinal cord'.

    A plus stays, since 'PTV+5' is not 'PTV-5'.
    """
    return "".join(letter for letter in name.casefold() if letter.isalnum() or letter == "+")


OneOrMore = Annotated[
    tuple[Item, ...], BeforeValidator(_listed), AlsoWritten(lambda schema: [schema["items"]])
]
Day = Annotated[date, BeforeValidator(_iso_date)]
Identifier = Annotated[str, AfterValidator(_identifier)]
Part = Annotated[str, AfterValidator(_part)]
NumberOrName = Annotated[int | str, BeforeValidator(_number_or_name)]
Text = Annotated[str, Field(min_length=1)]
Fraction = Annotated[float, Field(ge=0, le=1)]
