"""A study in MLflow: one experiment, with a run for each of its finished runs."""

import time
from pathlib import Path

from mlflow.entities import Metric, Param, ViewType

from locum.audit.ledger import Ledger
from locum.audit.study import Study
from locum.reporting.comparison import outcome_of
from locum.reporting.mlflow_store import MlflowStore

RUN_TAG = "locum.run"


class StudyView(MlflowStore):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._study = Study.read(folder)
        self._sizes: dict[str, int] = {}

    def sync(self) -> str:
        """Add what MLflow lacks, and return the experiment's id."""
        with self._lock:
            experiment = self._experiment(f"{self._study.name}-study")
            runs = self._client.search_runs([experiment], "", ViewType.ALL, max_results=50_000)
            known = {run.data.tags.get(RUN_TAG): run for run in runs}
            for trial in self._study.trials:
                run, path = known.get(trial.run), trial.folder(self._folder)
                size = (path / "ledger.jsonl").stat().st_size
                if self._sizes.get(trial.run) == size or (
                    run and run.info.lifecycle_stage != "active"
                ):
                    continue
                self._sizes[trial.run] = size
                if not (outcome := outcome_of(trial, Ledger.open(path).state)):
                    continue
                name = f"{trial.entrant}, seed {trial.seed}"
                run = run or self._client.create_run(experiment, None, {RUN_TAG: trial.run}, name)
                order, now = " > ".join(trial.order), int(time.time() * 1000)
                params = {"method": trial.method, "order": order, "seed": trial.seed}
                self._client.log_batch(
                    run.info.run_id,
                    [
                        Metric(key, value, now, 0)
                        for key, value in outcome.figures.items()
                        if value is not None and run.data.metrics.get(key) != value
                    ],
                    [Param(key, str(it)) for key, it in (params | trial.setting).items()],
                )
                self._client.set_terminated(run.info.run_id)
        return experiment
