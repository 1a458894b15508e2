"""MLflow as a view of the ledger: a run and a model version per visit, and an alias per site.

One pass finds how MLflow differs from the ledger. A sync repairs that, and `verify` reports it.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.entities import Run
from mlflow.entities.model_registry import ModelVersion, RegisteredModel
from mlflow.models import ModelSignature
from mlflow.store.artifact.artifact_repo import ArtifactRepository
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.types import ParamSchema, ParamSpec
from mlflow.utils.file_utils import local_file_uri_to_path

from locum.audit import card, facts, whereabouts
from locum.audit.ledger import Ledger
from locum.audit.model_store import ModelStore
from locum.audit.whereabouts import CardSource
from locum.support.errors import RunError
from locum.support.files import write_durably
from locum.views.html import model_card as pages
from locum.views.mlflow.expected import ENTRY_TAG, NAME_TAG, OVERVIEW, expected, site_tags, summary
from locum.views.mlflow.tracking import tracking_uri
from locum.views.mlflow.view import DESCRIPTION_TAG, MlflowView, every_page, has_other_params
from mlflow import pyfunc

RUN_TAG = "locum.run"
OVERVIEW_TAG = "locum.overview"
LANDING_FILE = "lineage.html"


class RunView(MlflowView):
    def __init__(self, run: Path, *, repairs: bool = True) -> None:
        super().__init__(run, repairs=repairs)
        self._ledger = Ledger(run)
        self._shown = 0

    def _reconcile(self) -> Iterator[str]:
        """Yields each difference, and with `_repairs` fixes it when the caller asks for more."""
        ledger, client = self._ledger, self._client
        ledger.refresh()
        count = len(ledger.entries)
        name, model = self._registered_model()
        yield from self._find_experiment(name)
        if not model:
            yield f"the model '{name}' is missing"
            if not self._repairs:
                return
            model = client.create_registered_model(name, {RUN_TAG: ledger.entries[0].hash})
        if not self.experiment:
            return
        found = list(every_page(client.search_model_versions, f"name = '{name}'"))
        entries = [
            entry for entry in ledger.entries if isinstance(entry.fact, facts.VersionTrained)
        ]
        registered, foreign = _by_entry(found, entries)
        touched = self._touched()
        for number, entry in enumerate(entries, start=1):
            if number in touched or entry.hash not in registered:
                for difference in self._version(name, entry, registered):
                    yield f"version {number}: {difference}"
        yield from self._match_aliases(model, entries, registered)
        yield from self._match_summary(model)
        yield from self._match_overview()
        misnumbered = [
            f"version {number}: it is registered as {version.version}"
            for number, entry in enumerate(entries, start=1)
            if (version := registered.get(entry.hash)) and int(version.version) != number
        ]
        unknown = [f"its version {number} is not in the ledger" for number in foreign]
        yield from (*unknown, *misnumbered)
        self.unrepaired = unknown + misnumbered if unknown else []
        if self._repairs and misnumbered and not unknown:
            self._register_again(name, [registered[entry.hash] for entry in entries])
        self._shown = count

    def _register_again(self, name: str, versions: Sequence[ModelVersion]) -> None:
        """Creates the registered model anew, since only a new one can reuse version numbers.

        Users' own tags, descriptions and aliases carry over.
        """
        client = self._client
        model = client.get_registered_model(name)
        versions = [client.get_model_version(name, version.version) for version in versions]
        client.delete_registered_model(name)
        client.create_registered_model(name, model.tags, model.description)
        for old in versions:
            new = client.create_model_version(
                name, old.source, old.run_id, old.tags, description=old.description
            )
            for alias in old.aliases:
                client.set_registered_model_alias(name, alias, new.version)

    def _match_summary(self, model: RegisteredModel) -> Iterator[str]:
        """Compares what the model and the experiment say of each site. Users' own text stays."""
        client, state = self._client, self._ledger.state
        text = summary(state, model.name)
        if _is_replaced_by(text, model.description):
            yield "the model's description differs"
            if self._repairs:
                client.update_registered_model(model.name, text)
        if _is_replaced_by(text, client.get_experiment(self.experiment).tags.get(DESCRIPTION_TAG)):
            yield "the experiment's description differs"
            if self._repairs:
                client.set_experiment_tag(self.experiment, DESCRIPTION_TAG, text)
        for key, words in site_tags(state).items():
            if model.tags.get(key) != words:
                yield f"the model's tag {key} differs"
                if self._repairs:
                    client.set_registered_model_tag(model.name, key, words)

    def _match_overview(self) -> Iterator[str]:
        ledger = self._ledger
        tags = {OVERVIEW_TAG: ledger.entries[0].hash, NAME_TAG: OVERVIEW}
        if not (run := self._find_run(OVERVIEW_TAG, ledger.entries[0].hash)):
            yield "the overview is missing"
            if not self._repairs:
                return
            run = self._client.create_run(self.experiment, None, tags)
        yield from (f"the overview: {words}" for words in self._match_run(run, tags, {}, {}))
        self.landing = f"runs/{run.info.run_id}/artifacts/{LANDING_FILE}"
        with TemporaryDirectory(prefix="locum-") as scratch:
            Path(scratch, LANDING_FILE).write_bytes(pages.overview(ledger).encode())
            Path(scratch, "changes.html").write_bytes(pages.change_record(ledger).encode())
            yield from (
                f"the overview: {words}" for words in self._match_folder(run, Path(scratch))
            )

    def _match_folder(self, run: Run, wanted: Path) -> Iterator[str]:
        files = self._artifacts_of(run)
        with TemporaryDirectory(prefix="locum-") as found:
            for file in sorted(path for path in wanted.rglob("*") if path.is_file()):
                name = file.relative_to(wanted)
                if _stored(files, name, Path(found)) != file.read_bytes():
                    yield f"its file {name.name} is missing or differs"
                    if self._repairs:
                        files.log_artifact(str(file), "/".join(name.parent.parts) or None)

    def _artifacts_of(self, run: Run) -> ArtifactRepository:
        """The client would fetch the whole run again for each file."""
        return get_artifact_repository(run.info.artifact_uri, tracking_uri(self._folder))

    def _match_aliases(
        self,
        model: RegisteredModel,
        entries: Sequence[facts.Entry],
        registered: dict[str, ModelVersion],
    ) -> Iterator[str]:
        client = self._client
        name = model.name
        sites = self._ledger.state.sites
        for site in (site.name for site in self._ledger.state.scenario.sites):
            number = sites[site].version if site in sites else None
            served = registered.get(entries[number - 1].hash) if number else None
            wanted = str(served.version) if served else None
            actual = model.aliases.get(site)
            if wanted != (str(actual) if actual else actual):
                yield f"the alias '{site}' is not on what the site serves"
                if self._repairs and wanted:
                    client.set_registered_model_alias(name, site, wanted)
                elif self._repairs:
                    client.delete_registered_model_alias(name, site)

    def _registered_model(self) -> tuple[str, RegisteredModel | None]:
        """Returns the name to register under, and the model of that name if there is one.

        On a team's server, another run may have the scenario's name already.
        """
        name = self._ledger.state.scenario.name
        run = self._ledger.entries[0].hash
        models = {
            candidate: self._client.get_registered_model(candidate)
            for candidate in (f"{name}-{run[:8]}", name)
            if self._client.search_registered_models(f"name = '{candidate}'")
        }
        for candidate, model in models.items():
            if candidate != name or not self.is_remote or model.tags.get(RUN_TAG) == run:
                return candidate, model
        return (f"{name}-{run[:8]}" if models else name), None

    def _touched(self) -> set[int]:
        """Returns the versions that the entries since the last sync may concern."""
        state = self._ledger.state
        touched = set()
        for entry in self._ledger.entries[self._shown :]:
            match fact := entry.fact:
                case facts.VersionTrained() | facts.VersionScored() if self._shown:
                    touched |= {*state.with_descendants({fact.version})}
                case facts.GateDecided():
                    history = state.sites[fact.site].history
                    ended = (
                        before.version
                        for before, after in pairwise(history)
                        if after.version == fact.version
                    )
                    touched |= {*state.with_descendants({fact.version}), *filter(None, ended)}
                case facts.SiteJoined() if self._has_usual_channels(fact):
                    pass
                case facts.ScansMonitored() if (
                    not fact.blocks and not state.sites[fact.site].episodes
                ):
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
        client = self._client
        wanted = expected(self._ledger.state, entry, name)
        assert isinstance(entry.fact, facts.VersionTrained)
        run = self._find_run(ENTRY_TAG, entry.hash)
        end = int(entry.time.timestamp() * 1000)
        if run and (has_other_params(run, wanted.params) or wanted.false_metrics(run.data.metrics)):
            yield "its run has settings or scores that the ledger does not"
            if self._repairs:
                self._retire(run, ENTRY_TAG)
                run = None
        if not run:
            yield "its run is missing"
            if not self._repairs:
                return
            start = end - int(entry.fact.seconds * 1000)
            run = client.create_run(self.experiment, start, wanted.identity, wanted.tags[NAME_TAG])
        yield from self._match_run(
            run,
            wanted.tags,
            wanted.params,
            wanted.metrics,
            end=end,
            step=entry.fact.version,
            history=wanted.history,
        )
        for key in wanted.false_tags(run.data.tags):
            yield f"its run's tag {key} is false"
            if self._repairs:
                client.delete_tag(run.info.run_id, key)
        yield from self._match_files(run, card.Card.of(self._ledger.state, entry.fact.version))
        source = f"{run.info.artifact_uri}/model"
        version = registered.get(entry.hash)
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
        for key in wanted.false_tags(version.tags):
            yield f"its tag {key} is false"
            if self._repairs:
                client.delete_model_version_tag(name, version.version, key)
        if version.description != wanted.description:
            yield "its description differs"
            if self._repairs:
                client.update_model_version(name, version.version, wanted.description)

    def _match_files(self, run: Run, model_card: card.Card) -> Iterator[str]:
        """Compares the model's files. `mlflow.pyfunc` loads them through Locum, with no pickle."""
        files = self._artifacts_of(run)
        with TemporaryDirectory(prefix="locum-") as scratch:
            wanted = Path(scratch, "model")
            page = pages.model_card(self._ledger, model_card.version)
            Path(scratch, "model_card.html").write_bytes(page.encode())
            _write_model(wanted, model_card)
            address = f"{run.info.artifact_uri}/model/data/{card.FILE_NAME}"
            source = CardSource(card=address) if self.is_remote else CardSource(run=self._folder)
            source.write(wanted / "data" / whereabouts.FILE_NAME)
            if self.is_thorough or not files.list_artifacts("model/data/models"):
                if self.is_remote:
                    ModelStore(wanted / "data").put(ModelStore(self._folder).get(model_card.model))
                else:
                    yield from self._match_weights(run, model_card.model)
            yield from self._match_folder(run, Path(scratch))

    def _match_weights(self, run: Run, digest: str) -> Iterator[str]:
        """Checks the weights in the run's own MLflow: hard links, where the disk allows them."""
        ours = ModelStore(self._folder)
        theirs = ModelStore(Path(local_file_uri_to_path(run.info.artifact_uri), "model", "data"))
        with suppress(RunError):
            theirs.get(digest)
            return
        yield "its weights are missing or differ"
        if self._repairs:
            try:
                ours.link(digest, theirs)
            except OSError:
                theirs.put_version(ours.get(digest))


def _by_entry(
    versions: Sequence[ModelVersion], entries: Sequence[facts.Entry]
) -> tuple[dict[str, ModelVersion], list[int]]:
    """Returns the model versions by entry hash, and the numbers of those that match no entry."""
    hashes = {entry.hash for entry in entries}
    registered = {}
    foreign = []
    for version in sorted(versions, key=lambda version: int(version.version)):
        entry = version.tags.get(ENTRY_TAG)
        if entry not in hashes and int(version.version) <= len(entries):  # Its tag was edited.
            placed = entries[int(version.version) - 1]
            entry = (
                placed.hash if version.tags.get("sha256") == dict(placed.fact)["model"] else None
            )
        if entry in hashes and entry not in registered:
            registered[entry] = version
        else:
            foreign.append(int(version.version))
    return registered, foreign


def _is_replaced_by(text: str, shown: str | None) -> bool:
    """Whether a description is missing, or is an outdated one of Locum's."""
    return shown != text and (not shown or shown.startswith(text.partition(".")[0]))


def _stored(files: ArtifactRepository, name: Path, folder: Path) -> bytes | None:
    if name.as_posix() not in (
        file.path for file in files.list_artifacts("/".join(name.parent.parts) or None)
    ):
        return None
    return Path(files.download_artifacts(name.as_posix(), str(folder))).read_bytes()


def _write_model(folder: Path, model_card: card.Card) -> None:
    """Writes the model without its weights. No file depends on when or where it is written."""
    write_durably(folder / "data" / card.FILE_NAME, model_card.model_dump_json(indent=1).encode())
    params = [
        ParamSpec("site", "string", ""),
        *(ParamSpec(name, "boolean", False) for name in ("force", "verdicts")),
    ]
    signature = ModelSignature(params=ParamSchema(params))
    flavour = {"loader_module": "locum.api.pyfunc", "data": "data"}
    fields = {"flavors": {pyfunc.FLAVOR_NAME: flavour}, "signature": signature.to_dict()}
    write_durably(folder / "MLmodel", json.dumps(fields, indent=1).encode())
