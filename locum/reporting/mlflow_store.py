"""Where a run's or a study's MLflow view is kept."""

import logging
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient

logging.getLogger("mlflow").setLevel(logging.WARNING)
logging.getLogger("alembic").setLevel(logging.WARNING)


def tracking_uri(folder: Path) -> str:
    return f"sqlite:///{quote((folder.resolve() / 'mlflow.db').as_posix(), safe='/: ')}"


class MlflowStore:
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        # Two processes that create one database at once break it.
        self._lock = FileLock(folder / ".mlflow.lock")
        with self._lock:
            self._client = MlflowClient(tracking_uri(folder), tracking_uri(folder))

    def _experiment(self, name: str) -> str:
        if not (experiment := self._client.get_experiment_by_name(name)):
            return str(self._client.create_experiment(name, (self._folder / "artifacts").as_uri()))
        if experiment.lifecycle_stage == "deleted":
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)
