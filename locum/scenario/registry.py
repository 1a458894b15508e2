"""The methods or networks that installed packages register under an entry point.

A scenario or a request can only name one of them, and so can never make a site import other code.
"""

import sys
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from inspect import getfile
from pathlib import Path
from typing import Generic, TypeVar

from locum.scenario.document import Document
from locum.scenario.fields import Choice, Settings
from locum.scenario.validation import validate
from locum.support.errors import UserError, suggestion
from locum.support.files import digest_of

Kind = TypeVar("Kind", bound=Settings)


class Registry(Generic[Kind]):
    def __init__(self, base: type[Kind], key: str) -> None:
        """A scenario chooses a subclass of `base` under `key`."""
        self._base = base
        self.key = key

    @cached_property
    def installed(self) -> dict[str, EntryPoint]:
        return {entry.name: entry for entry in sorted(entry_points(group=f"locum.{self.key}s"))}

    def make(self, choice: Choice, document: Document | None = None) -> Kind:
        """Build the chosen class from its settings. An error names their line in `document`."""
        document = document or Document("the recorded scenario")
        if choice.name not in self.installed:
            raise UserError(
                f"{document.place((self.key, 'name'))}: no {self.key} '{choice.name}' is "
                f"installed. {suggestion(choice.name, self.installed)}"
            )
        kind: type[Kind] = self.installed[choice.name].load()
        return validate(kind, choice.model_extra, document, under=(self.key,))

    def code_digest(self, choice: Choice) -> str | None:
        """Hash the Python files of the packages that define the choice, other than Locum.

        Their code may change while its name stays the same. Returns None if there are none.
        """
        kind = self.installed[choice.name].load()
        bases = set(kind.__mro__) - set(self._base.__mro__)
        packages = {base.__module__.partition(".")[0] for base in bases} - {"locum"}
        files: list[Path] = []
        for name in sorted(packages):
            module = sys.modules[name]
            if folders := getattr(module, "__path__", None):
                files += sorted(Path(folders[0]).rglob("*.py"))
            else:
                files.append(Path(getfile(module)))
        return digest_of([file.read_bytes() for file in files]) if files else None
