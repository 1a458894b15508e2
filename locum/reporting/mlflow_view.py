"""MLflow as a view of the ledger: a run and a model version per visit, and an alias per site."""

import re
import time
from collections.abc import Iterator
from pathlib import Path

from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.entities.model_registry import ModelVersion

from locum.audit.facts import VersionTrained
from locum.audit.ledger import Ledger
from locum.audit.store import ModelStore
from locum.reporting.mlflow_store import MlflowStore
from locum.reporting.transfer import transfer

VERSION_TAG = "locum.version"


class RunView(MlflowStore):
    def __init__(self, run: Path) -> None:
        super().__init__(run)
        self._ledger = Ledger(run)

    def sync(self) -> str:
        """Add what MLflow lacks, and return the experiment's id."""
        with self._lock:
            ledger = self._ledger
            ledger.refresh()
            name = ledger.state.scenario.name
            experiment = self._experiment(name)
            if not self._client.search_registered_models(f"name = '{name}'"):
                self._client.create_registered_model(name)
            registered = {
                int(it.tags[VERSION_TAG]): it
                for it in self._client.search_model_versions(f"name = '{name}'")
                if VERSION_TAG in it.tags
            }
            for number, version in ledger.state.versions.items():
                if number not in registered:
                    registered[number] = self._register(ledger, version, experiment)
                self._log_scores(ledger, number, registered[number])
            aliases = self._client.get_registered_model(name).aliases
            for site, state in ledger.state.sites.items():
                if state.version and str(aliases.get(site)) != str(
                    registered[state.version].version
                ):
                    self._client.set_registered_model_alias(
                        name, site, registered[state.version].version
                    )
        return experiment

    def _register(self, ledger: Ledger, version: VersionTrained, experiment: str) -> ModelVersion:
        state = ledger.state
        scenario = state.scenario
        site = next(site for site in scenario.sites if site.name == version.site)
        entry = next(entry for entry in ledger.entries if entry.fact is version)
        end = int(entry.time.timestamp() * 1000)
        tags = {
            VERSION_TAG: str(version.version),
            "parent": str(version.parent or "none"),
            "trained_at": version.site,
            "sha256": version.model,
            "data_sha256": state.sites[version.site].holdings.digest,
            "simulated_site": str(bool(site.simulate)).lower(),
            "simulated_date": str(entry.simulated_date or "none"),
        }
        runs = self._client.search_runs(
            [experiment], f"tags.`{VERSION_TAG}` = '{version.version}'", ViewType.ALL
        )
        run = (
            runs[0]
            if runs
            else self._client.create_run(
                experiment,
                end - int(version.seconds * 1000),
                tags,
                f"{version.version} {version.site}",
            )
        )
        params = {
            **{f"method.{key}": value for key, value in scenario.method.model_dump().items()},
            **{f"training.{key}": value for key, value in state.recipe.model_dump().items()},
            **{f"plan.{key}": value for key, value in state.plan.model_dump().items()},
            **{f"gate.{key}": value for key, value in scenario.gate.model_dump().items()},
            **version.environment,
            "seed": scenario.seed,
            "split_seed": scenario.split_seed,
        }
        if run.info.lifecycle_stage == "active" and run.info.status == "RUNNING":
            self._client.log_batch(
                run.info.run_id, params=[Param(key, str(value)) for key, value in params.items()]
            )
            self._client.set_terminated(run.info.run_id, end_time=end)
        source = ModelStore(self._folder).path(version.model).as_uri()
        return self._client.create_model_version(scenario.name, source, run.info.run_id, tags)

    def _log_scores(self, ledger: Ledger, version: int, registered: ModelVersion) -> None:
        run = self._client.get_run(registered.run_id)
        now = int(time.time() * 1000)
        metrics = [
            Metric(key, value, now, version)
            for key, value in _metrics(ledger, version)
            if value is not None and run.data.metrics.get(key) != value
        ]
        gates = {
            f"gate/{name}": f"{'serves' if decision.serves else 'refused'}: {decision.reason}"
            for name, site in ledger.state.sites.items()
            if (decision := site.decisions.get(version))
        }
        tags = [RunTag(key, text) for key, text in gates.items() if run.data.tags.get(key) != text]
        if (metrics or tags) and run.info.lifecycle_stage == "active":
            self._client.log_batch(run.info.run_id, metrics, tags=tags)


def _metrics(ledger: Ledger, version: int) -> Iterator[tuple[str, float | None]]:
    state = ledger.state
    yield "loss", state.versions[version].loss
    for name, site in state.sites.items():
        if scored := site.scores.get(version):
            yield f"dice/{name}", scored.dice
            yield f"validation_dice/{name}", scored.validation_dice
            yield f"forgetting/{name}", transfer(state, version, name).forgetting
            for label, dice in scored.test.items():
                # MLflow refuses most punctuation in keys. The label's value keeps them distinct.
                word = re.sub(r"\W+", "_", label, flags=re.ASCII)[:100]
                yield f"label_dice/{name}/{state.plan.labels.index(label) + 1}_{word}", dice
