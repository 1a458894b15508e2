"""JSON files that carry the number of their format."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Self

from locum.scenario.fields import Settings
from locum.support.errors import UserError
from locum.support.files import write_durably


class Stored(Settings):
    """The content of a JSON file.

    Earlier formats are read without being rewritten: a later one adds fields with defaults, or
    has a validator that migrates them.
    """

    format: int = 1

    @classmethod
    def read(cls, path: Path, remedy: str = "Restore it from a backup") -> Self:
        content = path.read_bytes()
        known = cls.model_fields["format"].default
        with suppress(ValueError):
            stored = cls.model_validate_json(content)
            if stored.format <= known:
                return stored
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            refuse_newer(path, json.loads(content)["format"], known)
        raise UserError(f"{path}: is damaged. {remedy}.")

    def write(self, path: Path) -> None:
        write_durably(path, self.model_dump_json(indent=1).encode())


def refuse_newer(place: object, found: int, known: int) -> None:
    if found > known:
        raise UserError(f"{place}: has format {found}. Upgrade Locum.")
