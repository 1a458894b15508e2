"""Which runs make up a study. Each is an ordinary run, in a folder under `runs/`."""

from pathlib import Path

from pydantic import Field

from locum.audit.store import SITES_FOLDER, make_patient_data_private
from locum.audit.stored import Stored
from locum.scenario.fields import Identifier, Settings

FILE_NAME = "study.json"
TESTS_FILE = "tests.json"


class Trial(Settings):
    """One run of a study: a method with one setting, one order of sites and one seed."""

    method: str
    setting: dict[str, str]
    order: tuple[str, ...]
    seed: int
    run: Identifier
    fold: int | None = None
    inputs: dict[str, str] = Field(default_factory=dict)
    """Digests of what shapes the run besides its scenario: the data, and another package's code."""

    @property
    def entrant(self) -> str:
        """The method's name followed by its setting, as in 'ewc strength=1e3'."""
        words = (f"{key.removeprefix('method.')}={value}" for key, value in self.setting.items())
        return " ".join([self.method, *words])

    def folder(self, study: Path) -> Path:
        return study / "runs" / self.run

    def sites_folder(self, study: Path) -> Path:
        """The folder that holds `sites/`. Each fold has its own, since it has its own split."""
        return fold_folder(study, self.fold, self.inputs.get("folds"))


def fold_folder(study: Path, fold: int | None, folds: object) -> Path:
    return study / SITES_FOLDER / f".fold-{fold}-of-{folds}" if fold else study


class PairedTest(Settings):
    """The first entrant's lead over the second, patient by patient."""

    first: str
    second: str
    patients: int
    interval: tuple[float, float]
    p: float


class PairedTests(Stored):
    """They are stored, since they are made from scores that stay in the sites' folders."""

    runs: tuple[str, ...] = ()
    """The runs that had finished."""
    tests: tuple[PairedTest, ...] = ()


class StudyIndex(Stored):
    format: int = 2
    name: str
    trials: tuple[Trial, ...]

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / FILE_NAME).is_file()

    @classmethod
    def open(cls, folder: Path) -> "StudyIndex":
        make_patient_data_private(folder)
        return cls.read(folder / FILE_NAME, "Delete it, and run `compare` again")

    def save(self, folder: Path) -> None:
        self.write(folder / FILE_NAME)
