"""The files that a ledger names. Models and parcels are named by their SHA-256."""

import hashlib
from pathlib import Path

from locum.support.errors import RunError
from locum.support.files import make_private, make_private_folder, write_durably

REPORT_FILE = "report.html"
SITES_FOLDER = "sites"
SHARED_FOLDER = "shared"


def make_patient_data_private(folder: Path) -> None:
    """Make a run's or a study's patient data private to its owner, however it came to be open."""
    make_private(folder / SITES_FOLDER)
    make_private(folder / SHARED_FOLDER)
    if any(folder.glob(f"{SHARED_FOLDER}/*/previews")):
        make_private(folder / REPORT_FILE)


class Store:
    """A folder of safetensors files, each named by its SHA-256."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest}.safetensors"

    def put(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        write_durably(self.path(digest), content)
        return digest

    def get(self, digest: str) -> bytes:
        return read_checked(self.path(digest), digest)


def read_checked(path: Path, digest: str) -> bytes:
    if not path.is_file():
        raise RunError(f"{path}: is missing. Restore it from a backup.")
    content = path.read_bytes()
    refuse_changed(path, content, digest)
    return content


def refuse_changed(path: Path, content: bytes, digest: str) -> None:
    if hashlib.sha256(content).hexdigest() != digest:
        raise RunError(f"{path}: was changed after it was written. Restore it from a backup.")


class ParcelStore(Store):
    """The files of cases ("parcels") that one site shares.

    They are patient data, and are kept apart so that they can be deleted.
    """

    def __init__(self, run: Path, site: str, purpose: str) -> None:
        self._shared = run / SHARED_FOLDER
        super().__init__(self._shared / site / purpose)

    def has(self, digest: str) -> bool:
        return self.path(digest).is_file()

    def create(self) -> None:
        make_private_folder(self._shared)

    def put(self, content: bytes) -> str:
        self.create()
        return super().put(content)


class PreviewStore:
    """One site's pictures of masks, by version. Those of patients are purged with its parcels."""

    def __init__(self, run: Path, site: str, *, of_patients: bool) -> None:
        self._parcels = ParcelStore(run, site, "previews") if of_patients else None
        self.folder = self._parcels.folder if self._parcels else run / "phantoms" / site

    def path(self, version: int) -> Path:
        return self.folder / f"{version}.png"

    def put(self, version: int, picture: bytes) -> None:
        if self._parcels:
            self._parcels.create()
        write_durably(self.path(version), picture)
