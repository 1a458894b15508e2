"""A site's state folder. Nothing in it ever leaves the site."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from locum.errors import UserError
from locum.files import write_durably
from locum.imaging.labels import Alignment
from locum.scenario.fields import Settings
from locum.scenario.source import Source

FORMAT = 1


class Stored(Settings):
    format: int = FORMAT


class SiteSettings(Stored):
    name: str
    source: Source
    labels: tuple[str, ...]
    split_seed: int

    @property
    def alignment(self) -> Alignment:
        return Alignment(self.source, self.labels)


Content = TypeVar("Content", bound=Stored)


@dataclass(frozen=True)
class SiteFolder:
    path: Path

    @classmethod
    def in_run(cls, run: Path, site: str) -> "SiteFolder":
        return cls(run / "sites" / site)

    @property
    def settings(self) -> Path:
        return self.path / "settings.json"

    @property
    def split(self) -> Path:
        return self.path / "split.json"

    @property
    def inventory(self) -> Path:
        return self.path / "inventory.json"

    @property
    def findings(self) -> Path:
        return self.cache / "findings.json"

    @property
    def cache(self) -> Path:
        return self.path / "cache"

    @property
    def simulated(self) -> Path:
        return self.path / "simulated"

    @property
    def log(self) -> Path:
        return self.path / "site.log"


def save(path: Path, content: Stored) -> None:
    write_durably(path, content.model_dump_json(indent=1).encode())


def load(path: Path, kind: type[Content]) -> Content:
    try:
        return kind.model_validate_json(path.read_bytes())
    except ValueError:
        remedy = "Delete it" if path.parent.name == "cache" else "Restore it from a backup"
        raise UserError(f"{path}: is damaged. {remedy}.") from None
