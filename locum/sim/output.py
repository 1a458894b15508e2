"""Locks the folder that `run` or `compare` writes, and refuses one that holds anything else."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from locum.audit.ledger import FILE_NAME, Ledger
from locum.audit.store import SITES_FOLDER
from locum.audit.study import StudyIndex
from locum.audit.verification import SEAL_NAME
from locum.support.errors import UserError, refuse_garbled_names
from locum.support.files import make_private_folder
from locum.views.mlflow.tracking import DATABASE

LOCK_NAME = ".run.lock"
# What a command leaves if it is refused or killed before its record exists.
EARLY_FILES = (SITES_FOLDER, "runs", FILE_NAME, DATABASE)


@contextmanager
def claimed(folder: Path, *, is_study: bool = False) -> Iterator[None]:
    refuse_garbled_names([folder.resolve()])
    if cause := _other_content(folder, is_study):
        raise UserError(f"{folder}: holds {cause}. Choose a new or empty folder with --out.")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / LOCK_NAME).acquire(blocking=False)
    except Timeout:
        raise UserError(f"{folder}: is in use by another Locum. Wait for it.") from None
    with held:
        make_private_folder(folder / SITES_FOLDER)
        for draft in (*folder.glob("models/**/.*"), *folder.glob("shared/*/*/.*")):
            draft.unlink()  # A killed run leaves the file that it was writing.
        yield


def _other_content(folder: Path, is_study: bool) -> str | None:
    if not folder.is_dir():
        return "other files" if folder.exists() else None
    if (folder / SEAL_NAME).exists():
        return "an export"
    if StudyIndex.is_in(folder):
        StudyIndex.open(folder)
        return None if is_study else "a study"
    if Ledger(folder).entries:
        return "a run" if is_study else None
    own = EARLY_FILES if (folder / LOCK_NAME).exists() else ()
    is_free = all(path.name.startswith((".", *own)) for path in folder.iterdir())
    return None if is_free else "other files"
