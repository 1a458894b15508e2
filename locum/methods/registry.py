"""From a method's name and settings to the method."""

import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from inspect import getfile
from pathlib import Path

from locum.errors import UserError, suggestion
from locum.files import digest_of
from locum.methods.base import Method
from locum.scenario.document import Document
from locum.scenario.schema import MethodChoice
from locum.scenario.validation import validate


@cache
def installed_methods() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in sorted(entry_points(group="locum.methods"))}


def make_method(choice: MethodChoice, document: Document | None = None) -> Method:
    document = document or Document("the recorded scenario")
    if choice.name not in (methods := installed_methods()):
        raise UserError(
            f"{document.place(('method', 'name'))}: no method '{choice.name}' is installed. "
            + suggestion(choice.name, methods)
        )
    kind: type[Method] = methods[choice.name].load()
    return validate(kind, choice.model_extra, document, under=("method",))


def code_digest(choice: MethodChoice) -> str | None:
    """Of the Python files of another package's method, which may change under one name."""
    kind = installed_methods()[choice.name].load()
    bases = set(kind.__mro__) - set(Method.__mro__)
    packages = {base.__module__.partition(".")[0] for base in bases} - {"locum"}
    files: list[Path] = []
    for name in sorted(packages):
        module = sys.modules[name]
        folders = getattr(module, "__path__", None)
        files += sorted(Path(folders[0]).rglob("*.py")) if folders else [Path(getfile(module))]
    return digest_of([file.read_bytes() for file in files]) if files else None


def with_defaults(choice: MethodChoice, document: Document) -> MethodChoice:
    """The choice with every setting typed and spelt out, as the record needs it."""
    return MethodChoice(name=choice.name, **make_method(choice, document).model_dump(mode="json"))
