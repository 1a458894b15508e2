"""A study in MLflow: one experiment, with a run for each of its finished runs."""

from collections.abc import Iterator
from pathlib import Path

from locum.audit.ledger import FILE_NAME, Ledger
from locum.audit.study import StudyIndex, Trial
from locum.views.comparison import outcome_of
from locum.views.mlflow.expected import NAME_TAG
from locum.views.mlflow.view import MlflowView, every_page, has_other_params
from locum.views.trials import settings_of

TRIAL_TAG = "locum.trial"


class StudyView(MlflowView):
    def __init__(self, folder: Path, *, repairs: bool = True) -> None:
        super().__init__(folder, repairs=repairs)
        self._shown: set[tuple[str, str, int]] = set()

    def _reconcile(self) -> Iterator[str]:
        study = StudyIndex.open(self._folder)
        yield from self._find_experiment(f"{study.name}-study")
        if not self.experiment:
            return
        if not self._shown:
            yield from self._retire_replaced({trial.run for trial in study.trials})
        for trial in study.trials:
            size = (trial.folder(self._folder) / FILE_NAME).stat().st_size
            progress = (trial.run, trial.entrant, size)
            if progress not in self._shown:
                yield from self._trial(trial)
                self._shown.add(progress)

    def _retire_replaced(self, listed: set[str]) -> Iterator[str]:
        """Retires the MLflow runs of trials that the study no longer lists.

        On a team's server, the experiment may hold another folder's runs too, and those stay.
        """
        for run in list(every_page(self._client.search_runs, [self.experiment])):
            name = run.data.tags.get(TRIAL_TAG)
            is_ours = name and (not self.is_remote or (self._folder / "runs" / name).exists())
            if is_ours and name not in listed:
                yield f"the run {name} is no longer in the study"
                if self._repairs:
                    self._retire(run, TRIAL_TAG)

    def _trial(self, trial: Trial) -> Iterator[str]:
        ledger = Ledger.open(trial.folder(self._folder))
        if not (outcome := outcome_of(trial, ledger.state)):
            return
        tags = {TRIAL_TAG: trial.run, NAME_TAG: f"{trial.entrant}, seed {trial.seed}"}
        params = {"method": trial.method, "order": " > ".join(trial.order), "seed": str(trial.seed)}
        params |= {"fold": str(trial.fold)} if trial.fold else {}
        settings = settings_of(trial, ledger)
        params |= {key: settings[key] for key in settings if not key.startswith("sites.")}
        params |= trial.setting
        run = self._find_run(TRIAL_TAG, trial.run)
        if self._repairs and run and has_other_params(run, params):
            self._retire(run, TRIAL_TAG)
            run = None
        if not (run or self._repairs):
            yield f"the run {trial.run} is missing"
            return
        start, end = (int(ledger.entries[index].time.timestamp() * 1000) for index in (0, -1))
        # Every trial's ledger begins with the study, so its own work is timed by its visits.
        start = max(start, end - int(1000 * (outcome.figures["training_seconds"] or 0)))
        run = run or self._client.create_run(self.experiment, start, tags)
        metrics = {key: figure for key, figure in outcome.figures.items() if figure is not None}
        yield from self._match_run(run, tags, params, metrics, end=end)
