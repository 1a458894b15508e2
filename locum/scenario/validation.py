"""Turns what pydantic rejects into problems with a file, a line and a remedy."""

from collections.abc import Iterator
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from locum.scenario.document import Document, Key
from locum.support.errors import UserError, suggestion

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], content: Any, document: Document, *, under: Key = ()) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        details = error.errors()
    # A list whose only item is wrong is also reported as too short.
    parents = {detail["loc"][:end] for detail in details for end in range(len(detail["loc"]))}
    raise UserError(
        *(
            _describe(detail, model, document, under)
            for detail in details
            if not (detail["type"] == "too_short" and detail["loc"] in parents)
        )
    )


def first_cause(error: ValidationError) -> str:
    """Return the first error's message without a place, for a value that comes from no file."""
    return error.errors()[0]["msg"].removeprefix("Value error, ")


def dotted(key: Key) -> str:
    return ".".join(map(str, key)) or "the scenario"


def _describe(detail: ErrorDetails, model: type[BaseModel], document: Document, under: Key) -> str:
    key = (*under, *detail["loc"])
    place = document.place(key)
    value = detail["input"]
    shown = f" {value!r}" if isinstance(value, str) else ""
    match detail["type"]:
        case "extra_forbidden":
            remedy = suggestion(str(key[-1]), _keys_beside(model, detail["loc"]))
            return f"{place}: unknown key '{dotted(key)}'. {remedy}"
        case "missing":
            return f"{place}: '{dotted(key)}' is missing. Add it."
        case "value_error":
            return f"{place}: {dotted(key)}{shown} {detail['ctx']['error']}."
        case "model_type" | "dict_type":
            return f"{place}: {dotted(key)}{shown} is not a mapping. Write it as 'key: value'."
        case "tuple_type":
            return f"{place}: {dotted(key)}{shown} is not a list. Write it as [a, b]."
    return f"{place}: {dotted(key)}{shown} is not valid. {detail['msg']}."


def _keys_beside(model: type[BaseModel], key: Key) -> list[str]:
    for step in key[:-1]:
        if field := model.model_fields.get(str(step)):
            model = next(_models_in(field.annotation))
    return list(model.model_fields)


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
