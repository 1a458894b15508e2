"""A site's state folder. Nothing in it ever leaves the site."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

from locum.audit.stored import Stored
from locum.imaging.labels import Alignment
from locum.scenario.source import Source


class SiteSettings(Stored):
    name: str
    source: Source
    labels: tuple[str, ...]
    split_seed: int
    has_only_phantoms: bool = False
    overlapping: bool = False
    fold: str | None = None

    @property
    def alignment(self) -> Alignment:
        return Alignment(self.source, self.labels, self.overlapping)


ANSWER = 10_001
"""The number of the delivery with which a simulated site answers a drift alarm."""

Content = TypeVar("Content", bound=Stored)


@dataclass(frozen=True)
class SiteFolder:
    path: Path
    common: Path | None = None
    """A folder that several runs share, for all but the log and unfinished work."""

    @classmethod
    def in_run(cls, run: Path, site: str, common: Path | None = None) -> "SiteFolder":
        return cls(run / "sites" / site, common / "sites" / site if common else None)

    @property
    def _common(self) -> Path:
        return self.common or self.path

    def delivery(self, number: int) -> "SiteFolder":
        """New data has its own settings, split and cache. Number 0 is what the site joined with."""
        return SiteFolder(self._common / "deliveries" / str(number)) if number else self

    @property
    def stream(self) -> "SiteFolder":
        """A simulated site's daily scans."""
        return SiteFolder(self._common / "stream")

    @property
    def has_annotated(self) -> Path:
        """A file that says that this run's simulated site has added the `ANSWER` to its cases."""
        return self.path / "annotated"

    def case_scores(self, key: str) -> Path:
        return self._common / "scores" / f"{key}.json"

    @property
    def history(self) -> Path:
        return self._common / "history"

    @property
    def settings(self) -> Path:
        return self._common / "settings.json"

    @property
    def split(self) -> Path:
        return self._common / "split.json"

    @property
    def inventory(self) -> Path:
        return self._common / "inventory.json"

    @property
    def findings(self) -> Path:
        return self.cache / "findings.json"

    @property
    def cache(self) -> Path:
        return self._common / "cache"

    @property
    def simulated(self) -> Path:
        return self._common / "simulated"

    @property
    def deal(self) -> Path:
        """The file that records how a data set's patients were dealt to simulated sites."""
        return self._common / "deal.json"

    @property
    def borrowed(self) -> Path:
        return self.path / "borrowed"

    @property
    def unfinished(self) -> Path:
        return self.path / "bookmarks"

    @property
    def log(self) -> Path:
        return self.path / "site.log"

    def note(self, text: str) -> None:
        """A log that cannot be written must not hide what it was to say."""
        with suppress(OSError), self.log.open("a", encoding="utf-8", errors="replace") as log:
            log.write(f"{datetime.now(UTC):%FT%TZ} {text}\n")


def load(path: Path, kind: type[Content]) -> Content:
    return kind.read(path, "Delete it") if path.parent.name == "cache" else kind.read(path)
