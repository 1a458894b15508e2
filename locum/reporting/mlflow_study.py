"""A study in MLflow: one experiment, with a run for each of its finished runs."""

from collections.abc import Iterator
from pathlib import Path

from locum.audit.ledger import FILE_NAME, Ledger
from locum.audit.study import Study
from locum.reporting.comparison import outcome_of
from locum.reporting.mlflow_store import MlflowStore

TRIAL_TAG = "locum.trial"


class StudyView(MlflowStore):
    def __init__(self, folder: Path, *, repairs: bool = True) -> None:
        super().__init__(folder, repairs=repairs)
        self._study = Study.open(folder)
        self._shown: set[tuple[str, int]] = set()

    def _reconcile(self) -> Iterator[str]:
        yield from self._find_experiment(f"{self._study.name}-study")
        for trial in self._study.trials:
            path = trial.folder(self._folder)
            if (progress := (trial.run, (path / FILE_NAME).stat().st_size)) in self._shown:
                continue
            if outcome := outcome_of(trial, Ledger.open(path).state):
                name, tags = f"{trial.entrant}, seed {trial.seed}", {TRIAL_TAG: trial.run}
                run = self._find_run(TRIAL_TAG, trial.run)
                run = run or self._client.create_run(self.experiment, None, tags, name)
                params = {
                    "method": trial.method,
                    "order": " > ".join(trial.order),
                    "seed": str(trial.seed),
                }
                metrics = {key: it for key, it in outcome.figures.items() if it is not None}
                yield from self._match_run(run, tags, params | trial.setting, metrics)
            self._shown.add(progress)
