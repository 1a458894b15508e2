"""MLflow as a view of the ledger: a run and a model version per visit, and an alias per site.

One pass finds how MLflow differs from the ledger. A sync repairs that, and `verify` reports it.
"""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow import pyfunc
from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec

from locum.audit import card, facts
from locum.audit.ledger import Ledger
from locum.audit.store import ModelStore
from locum.files import digest_of
from locum.reporting.mlflow_expected import ENTRY_TAG, expected
from locum.reporting.mlflow_store import MlflowStore, every_page

RUN_TAG = "locum.run"
CARD_TAG = "locum.card"


class RunView(MlflowStore):
    def __init__(self, run: Path, *, repairs: bool = True) -> None:
        super().__init__(run, repairs=repairs)
        self._ledger = Ledger(run)
        self._shown = 0

    def _reconcile(self) -> Iterator[str]:
        """Each difference, which is repaired if the caller goes on and `_repairs` is set."""
        ledger, client = self._ledger, self._client
        ledger.refresh()
        count, (name, model) = len(ledger.entries), self._registered_model()
        yield from self._find_experiment(name)
        if not model:
            yield f"the model '{name}' is missing"
            if not self._repairs:
                return
            model = client.create_registered_model(name, {RUN_TAG: ledger.entries[0].hash})
        if not self.experiment:
            return
        found = every_page(client.search_model_versions, f"name = '{name}'")
        registered = {it.tags.get(ENTRY_TAG): it for it in found}
        entries = [it for it in ledger.entries if isinstance(it.fact, facts.VersionTrained)]
        touched = self._touched()
        for number, entry in enumerate(entries, start=1):
            if number in touched or entry.hash not in registered:
                for difference in self._version(name, entry, registered):
                    yield f"version {number}: {difference}"
        for site, state in ledger.state.sites.items():
            served = registered.get(entries[state.version - 1].hash) if state.version else None
            wanted, actual = served and str(served.version), model.aliases.get(site)
            if wanted != (actual and str(actual)):
                yield f"the alias '{site}' is not on what the site serves"
                if self._repairs and wanted:
                    client.set_registered_model_alias(name, site, wanted)
                elif self._repairs:
                    client.delete_registered_model_alias(name, site)
        self._shown = count

    def _registered_model(self) -> tuple[str, RegisteredModel | None]:
        """On a team's server, another run may have the name already."""
        name, run = self._ledger.state.scenario.name, self._ledger.entries[0].hash
        models = {
            it: self._client.get_registered_model(it)
            for it in (f"{name}-{run[:8]}", name)
            if self._client.search_registered_models(f"name = '{it}'")
        }
        for candidate, model in models.items():
            if candidate != name or not self.is_remote or model.tags.get(RUN_TAG) == run:
                return candidate, model
        return (f"{name}-{run[:8]}" if models else name), None

    def _touched(self) -> set[int]:
        """The versions that the entries since the last sync may concern."""
        state, touched = self._ledger.state, set()
        for entry in self._ledger.entries[self._shown :]:
            match fact := entry.fact:
                case facts.VersionTrained() | facts.VersionScored() if self._shown:
                    touched.add(fact.version)
                case facts.GateDecided():
                    history = state.sites[fact.site].history
                    ended = (a.version for a, b in pairwise(history) if b.version == fact.version)
                    touched |= {fact.version, *filter(None, ended)}
                case facts.SiteJoined() if self._has_usual_channels(fact):
                    pass
                case facts.PresenceChanged() | facts.CasesDelivered() | facts.CasesCollected():
                    pass
                case _:
                    return set(state.versions)
        return touched

    def _has_usual_channels(self, fact: facts.SiteJoined) -> bool:
        sites = self._ledger.state.sites.values()
        return all(site.holdings.channels == fact.holdings.channels for site in sites)

    def _version(
        self, name: str, entry: facts.Entry, registered: dict[str, ModelVersion]
    ) -> Iterator[str]:
        client, wanted = self._client, expected(self._ledger.state, entry)
        assert isinstance(entry.fact, facts.VersionTrained)
        run = self._find_run(ENTRY_TAG, entry.hash)
        end = int(entry.time.timestamp() * 1000)
        if not run:
            yield "its run is missing"
            if not self._repairs:
                return
            start, title = (
                end - int(entry.fact.seconds * 1000),
                f"{entry.fact.version} {entry.fact.site}",
            )
            run = client.create_run(self.experiment, start, wanted.identity, title)
        yield from self._match_run(
            run, wanted.tags, wanted.params, wanted.metrics, end=end, step=entry.fact.version
        )
        yield from self._match_files(run, card.Card.of(self._ledger.state, entry.fact.version))
        source, version = f"{run.info.artifact_uri}/model", registered.get(entry.hash)
        if not version or version.source != source:
            yield "it is not registered"
            if not self._repairs:
                return
            if version:
                client.delete_model_version(name, version.version)
            version = client.create_model_version(
                name, source, run.info.run_id, wanted.identity, description=wanted.description
            )
            registered[entry.hash] = version
        for key, text in wanted.identity.items():
            if version.tags.get(key) != text:
                yield f"its tag {key} differs"
                if self._repairs:
                    client.set_model_version_tag(name, version.version, key, text)
        if version.description != wanted.description:
            yield "its description differs"
            if self._repairs:
                client.update_model_version(name, version.version, wanted.description)

    def _match_files(self, run: Run, its: card.Card) -> Iterator[str]:
        """A model that `mlflow.pyfunc` loads through Locum, with nothing pickled."""
        client, run_id, digest = self._client, run.info.run_id, digest_of(its.model_dump())
        has_weights = bool(client.list_artifacts(run_id, "model/data/models"))
        if has_weights and run.data.tags.get(CARD_TAG) == digest:
            return
        yield "its files are missing or out of date"
        if not self._repairs:
            return
        with TemporaryDirectory(prefix="locum-") as scratch:
            data = Path(scratch, "data")
            data.mkdir()
            (data / card.FILE_NAME).write_text(its.model_dump_json(indent=1), encoding="utf-8")
            if not has_weights:
                ModelStore(data).put(ModelStore(self._folder).get(its.model))
            model = Model(
                signature=ModelSignature(params=ParamSchema([ParamSpec("site", "string", "")]))
            )
            pyfunc.add_to_model(model, loader_module="locum.api.pyfunc", data="data")
            model.save(Path(scratch, "MLmodel"))
            client.log_artifacts(run_id, scratch, "model")
        client.set_tag(run_id, CARD_TAG, digest)
