"""Which runs make up a study. Each is an ordinary run, in a folder under `runs/`."""

from pathlib import Path

from locum.audit.store import close_patient_data
from locum.errors import UserError
from locum.files import write_durably
from locum.scenario.fields import Identifier, Settings

FORMAT = 1
FILE_NAME = "study.json"


class Trial(Settings):
    method: str
    setting: dict[str, str]
    order: tuple[str, ...]
    seed: int
    run: Identifier

    @property
    def entrant(self) -> str:
        """The method with its setting."""
        words = (f"{key.removeprefix('method.')}={it}" for key, it in self.setting.items())
        return " ".join([self.method, *words])

    def folder(self, study: Path) -> Path:
        return study / "runs" / self.run


class Study(Settings):
    format: int = FORMAT
    name: str
    trials: tuple[Trial, ...]

    @staticmethod
    def is_in(folder: Path) -> bool:
        return (folder / FILE_NAME).is_file()

    @classmethod
    def read(cls, folder: Path) -> "Study":
        close_patient_data(folder)
        try:
            return cls.model_validate_json((folder / FILE_NAME).read_bytes())
        except ValueError:
            raise UserError(f"{folder / FILE_NAME}: is damaged. Run `compare` again.") from None

    def write(self, folder: Path) -> None:
        write_durably(folder / FILE_NAME, self.model_dump_json(indent=1).encode())
