"""Reads each case once, and again only when its files or the rules for reading them change."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from locum import __version__
from locum.audit.stored import Stored
from locum.clients.folder import SiteFolder, SiteSettings, load
from locum.imaging.case import Case, Collection
from locum.imaging.fingerprint import Measurements, measure
from locum.imaging.formats.names import companions
from locum.imaging.samples import read_samples
from locum.imaging.scan import Mark
from locum.scenario.fields import Settings
from locum.support.errors import Problems, UserError
from locum.support.files import digest_of
from locum.support.progress import in_parallel

READING_RULES = {"channels", "modality", "labels", "drop", "ignore", "absent", "threshold"}


class Finding(Settings):
    """What reading one sample found: the marks in its mask, its channels and its measurements."""

    frame: int | None
    marks: tuple[Mark, ...]
    channels: tuple[int, ...]
    stored_channels: int
    measured: Measurements
    hidden: tuple[int, ...] = ()


class _KnownFindings(Stored):
    findings: dict[str, tuple[Finding, ...]] = Field(default_factory=dict)


def stamp_of(case: Case) -> str:
    """Returns a case's stamp: a digest of its files' paths, sizes and times.

    The inode's time also catches a copy that keeps the old date.
    """
    files = [*case.files, *(other for path in case.files for other in companions(path))]
    return digest_of([_stamp(path) for path in files])


def examine(
    collection: Collection, settings: SiteSettings, folder: SiteFolder, problems: Problems
) -> list[tuple[Case, str, Sequence[Finding]]]:
    """Returns each case that can be read, with its stamp and its findings."""
    known = load(folder.findings, _KnownFindings).findings if folder.findings.exists() else {}
    rules = digest_of(
        [
            __version__,
            settings.labels,
            settings.overlapping,
            collection.value_names,
            collection.regions,
            collection.channel_names,
            settings.source.model_dump(include=READING_RULES),
        ]
    )

    def attempt(case: Case) -> tuple[str, str, tuple[Finding, ...]] | UserError:
        try:
            stamp = stamp_of(case)
            key = digest_of([rules, stamp, list(case.images), list(case.masks.values())])
            return stamp, key, known.get(key) or _examine(case, collection, settings)
        except UserError as error:
            return UserError(*error.problems)  # A new one, which keeps no scan alive.

    outcomes = in_parallel(attempt, collection.cases, f"Checking {settings.name}")
    examined: list[tuple[Case, str, Sequence[Finding]]] = []
    current = {}
    for case, outcome in zip(collection.cases, outcomes, strict=True):
        if isinstance(outcome, UserError):
            problems.extend(outcome.problems)
        else:
            stamp, key, findings = outcome
            current[key] = findings
            examined.append((case, stamp, findings))
    if current.keys() != known.keys():
        _KnownFindings(findings=current).write(folder.findings)
    return examined


def _examine(case: Case, collection: Collection, settings: SiteSettings) -> tuple[Finding, ...]:
    return tuple(
        Finding(
            frame=sample.frame,
            marks=tuple(sample.marks),
            channels=sample.channels,
            stored_channels=sample.stored_channels,
            measured=measure(sample),
            hidden=sample.hidden,
        )
        for sample in read_samples(case, collection, settings.alignment)
    )


def _stamp(path: Path) -> tuple[str | int, ...]:
    try:
        status = path.stat()
    except OSError as error:
        raise UserError(f"{path}: {error.strerror}. Restore the file.") from None
    return str(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns
