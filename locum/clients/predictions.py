"""A site's private log of its predictions, and of the corrected masks that came back."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic import Field

from locum.audit.stored import Stored
from locum.clients.folder import SiteFolder
from locum.imaging.case import Case
from locum.imaging.formats.names import images_below

if TYPE_CHECKING:
    from locum.serving.routing import Segmented

Line = TypeVar("Line", bound=Stored)


class Prediction(Stored):
    """One of format 1 has no verdict."""

    format: int = 2
    time: datetime
    version: int
    model: str
    image: Path
    image_sha256: str
    """The hash of the image's files' contents, one after another."""
    mask: Path | None
    mask_sha256: str | None
    verdict: str | None = None
    reason: str = ""
    objections: tuple[str, ...] = ()
    """What each objection was about: the file, the scan or the mask."""
    expected_dice: float | None = None
    volumes: dict[str, float] = Field(default_factory=dict)
    volume_unit: str = ""
    is_served: bool = True
    """Whether the version was the one that the site served."""
    simulated_date: date | None = None
    simulated_dice: float | None = None
    """A simulation knows the true Dice, and keeps that from the alarm."""

    @property
    def key(self) -> tuple[Path, str, str]:
        return self.image, self.image_sha256, self.model

    @property
    def day(self) -> date:
        return self.simulated_date or self.time.date()


class Correction(Stored):
    """How a logged mask compares with the one that a person made of it."""

    key: tuple[Path, str, str]
    dice: float
    least_dice: float | None
    """Below this the mask was unusually bad."""


class PredictionLog:
    def __init__(self, folder: SiteFolder) -> None:
        self._predictions = folder.path / "predictions.jsonl"
        self._corrections = folder.path / "corrections.jsonl"

    def note(self, case: Case, segmented: "Segmented", mask: Path | None, **more: object) -> None:
        card, assessment = segmented.card, segmented.assessment
        fields = {
            "time": datetime.now(UTC),
            "version": card.version,
            "model": card.model,
            "image": case.path.resolve(),
            "image_sha256": digest_of_files(case.files),
            "mask": mask.resolve() if mask else None,
            "mask_sha256": digest_of_files([mask]) if mask else None,
            "verdict": assessment.verdict,
            "reason": assessment.reason,
            "objections": sorted({objection.about for objection in assessment.objections}),
            "expected_dice": assessment.expected_dice,
            "volumes": segmented.volumes,
            "volume_unit": segmented.volume_unit,
        }
        _append(self._predictions, Prediction.model_validate(fields | more))

    def correct(self, correction: Correction) -> None:
        _append(self._corrections, correction)

    def predictions(self) -> list[Prediction]:
        return _lines(self._predictions, Prediction)

    def corrections(self) -> list[Correction]:
        return _lines(self._corrections, Correction)


def digest_of_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in paths:
        for file in images_below(path) if path.is_dir() else [path]:
            digest.update(file.read_bytes())
    return digest.hexdigest()


def _append(path: Path, line: Stored) -> None:
    # The line end comes first, so that half a line from a crash spoils no other.
    with path.open("ab") as log:
        log.write(b"\n" + line.model_dump_json().encode())
        log.flush()
        os.fsync(log.fileno())


def _lines(path: Path, kind: type[Line]) -> list[Line]:
    found = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            found.append(kind.model_validate_json(line))
    return found
