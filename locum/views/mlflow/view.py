"""Where a run's or a study's MLflow view is kept, and what the two views share."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from filelock import FileLock
from mlflow.entities import Metric, Param, Run, RunTag, ViewType

from locum.support.errors import listing
from locum.views.mlflow.database import repair_database
from locum.views.mlflow.tracking import DATABASE, team_server, tracking_uri
from mlflow import MlflowClient

logging.getLogger("mlflow").setLevel(logging.WARNING)
logging.getLogger("alembic").setLevel(logging.WARNING)

BATCH = 100
DESCRIPTION_TAG = "mlflow.note.content"


class MlflowView:
    """A view in MLflow. It finds differences from the record, and with `repairs` fixes them."""

    def __init__(self, folder: Path, *, repairs: bool = True) -> None:
        self._folder = folder.resolve()
        self._repairs = repairs
        self.is_remote = bool(team_server())
        self.is_thorough = True
        """Whether stored weights are fetched and compared, which a run has no time for."""
        self.experiment = ""
        self.landing = "runs"
        """The page within the experiment on which `locum ui` opens."""
        self.unrepaired: list[str] = []
        """The differences that a sync leaves, since mending them would delete someone's work."""
        self._artifacts = (self._folder / "artifacts").as_uri()
        # A run that is only compared may be read-only.
        self._lock = FileLock(folder / ".mlflow.lock") if repairs else nullcontext()
        self._client: MlflowClient = None

    def sync(self) -> None:
        """Make MLflow show what the record says."""
        self.connect()
        with self._lock:
            self.differences()

    def connect(self) -> None:
        if self._client:
            return
        # Two processes that create one database at once break it.
        with self._lock:
            if self._repairs and not self.is_remote:
                repair_database(self._folder / DATABASE, self._artifacts)
            self._client = MlflowClient(tracking_uri(self._folder), tracking_uri(self._folder))

    def differences(self) -> list[str]:
        self.connect()
        return list(self._reconcile())

    def _reconcile(self) -> Iterator[str]:
        raise NotImplementedError

    def _find_experiment(self, name: str) -> Iterator[str]:
        experiment = self._client.get_experiment_by_name(name)
        self.experiment = experiment.experiment_id if experiment else ""
        if not experiment or experiment.lifecycle_stage == "deleted":
            yield f"the experiment '{name}' is missing"
            if self._repairs and experiment:
                self._client.restore_experiment(self.experiment)
            elif self._repairs:
                location = None if self.is_remote else self._artifacts
                self.experiment = self._client.create_experiment(name, location)

    def _find_run(self, tag: str, value: str) -> Run | None:
        runs = self._client.search_runs(
            [self.experiment], f"tags.`{tag}` = '{value}'", ViewType.ALL
        )
        return runs[0] if runs else None

    def _retire(self, run: Run, tag: str) -> None:
        """Deletes the MLflow run and its tag, so that it is never found again."""
        if run.info.lifecycle_stage != "active":
            self._client.restore_run(run.info.run_id)
        self._client.delete_tag(run.info.run_id, tag)
        self._client.delete_run(run.info.run_id)

    def _match_run(
        self,
        run: Run,
        tags: Mapping[str, str],
        params: Mapping[str, str],
        metrics: Mapping[str, float],
        *,
        end: int | None = None,
        step: int = 0,
        history: Mapping[str, Mapping[int, float]] = {},
    ) -> Iterator[str]:
        client = self._client
        run_id, data = run.info.run_id, run.data
        if run.info.lifecycle_stage != "active":
            yield "its run was deleted"
            if self._repairs:
                client.restore_run(run_id)
        batches: dict[str, list[Any]] = {
            "tags": [RunTag(key, text) for key, text in tags.items() if data.tags.get(key) != text],
            "params": [Param(key, text) for key, text in params.items() if key not in data.params],
            "metrics": [
                self._latest(run, key, value, step)
                for key, value in metrics.items()
                if data.metrics.get(key) != value
            ],
        }
        batches["metrics"] += [
            Metric(key, value, end or 0, earlier)
            for key in metrics.keys() - data.metrics.keys()
            for earlier, value in history.get(key, {}).items()
        ]
        for kind, items in batches.items():
            if items:
                yield f"its {kind} differ: {listing({item.key: 0 for item in items}, most=5)}"
            if self._repairs:
                for start in range(0, len(items), BATCH):
                    client.log_batch(run_id, **{kind: items[start : start + BATCH]})
        if self._repairs and run.info.status != "FINISHED":
            client.set_terminated(run_id, end_time=end)

    def _latest(self, run: Run, key: str, value: float, step: int) -> Metric:
        """Returns a metric that outranks any edit, as MLflow shows the highest step and time."""
        history = (
            self._client.get_metric_history(run.info.run_id, key) if key in run.data.metrics else []
        )
        moment = max([int(time.time() * 1000), *(metric.timestamp + 1 for metric in history)])
        return Metric(key, value, moment, max([step, *(metric.step for metric in history)]))


def has_other_params(run: Run, params: Mapping[str, str]) -> bool:
    """Whether a logged parameter differs. MLflow cannot change one, so such a run is replaced."""
    return any(run.data.params.get(key, text) != text for key, text in params.items())


def every_page(search: Callable[..., Any], query: object) -> Iterator[Any]:
    token = None
    while True:
        page = search(query, page_token=token)
        yield from page
        if not (token := page.token):
            return
