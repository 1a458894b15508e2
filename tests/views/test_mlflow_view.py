import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

import mlflow
from locum.support.errors import UserError
from locum.support.ports import free_port, listens
from locum.views.mlflow.tracking import tracking_uri
from mlflow import MlflowClient
from tests.making import blob, read, scenario_file, sites_in, write


def client_of(run):
    return MlflowClient(tracking_uri(run), tracking_uri(run))


def shown(run, name="trial"):
    client = client_of(run)
    versions = client.search_model_versions(f"name = '{name}'")
    versions = sorted(versions, key=lambda version: version.tags["locum.version"])
    numbers = {str(version.version): int(version.tags["locum.version"]) for version in versions}
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    own = {version.run_id for version in versions}
    assert [run.info.run_name for run in runs if run.info.run_id not in own] == ["Overview"]
    assert len(runs) == len(versions) + 1
    assert all(str(number) == registered for registered, number in numbers.items())
    return {
        "tags": [version.tags for version in versions],
        "descriptions": [version.description for version in versions],
        "metrics": [client.get_run(version.run_id).data.metrics for version in versions],
        "aliases": {
            k: numbers[str(registered)]
            for k, registered in client.get_registered_model(name).aliases.items()
        },
    }


def loaded(run, alias):
    mlflow.set_tracking_uri(tracking_uri(run))
    try:
        return mlflow.pyfunc.load_model(f"models:/trial@{alias}")
    finally:
        mlflow.set_tracking_uri(None)


@contextmanager
def team_server(folder, port):
    """As mlflow/compose.yaml starts it. LOCUM_TEST_DATABASE may name an empty PostgreSQL one."""
    folder.mkdir()
    database = os.environ.get("LOCUM_TEST_DATABASE", f"sqlite:///{folder}/team.db")
    options = f"--host 127.0.0.1 --port {port} --workers 1 --artifacts-destination artifacts"
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", database]
    with subprocess.Popen([*command, *options.split()], cwd=folder) as server:
        try:
            while server.poll() is None and not listens(port):
                time.sleep(0.2)
            yield
        finally:
            server.terminate()


@pytest.fixture
def noise(tmp_path):
    """Versions agree on clean images, and noise tells them apart. It is refused unless forced."""
    return write(
        tmp_path / "noise.png", np.random.default_rng(0).integers(1, 255, (64, 48), np.uint8)
    )


def forced(model, noise, **params):
    with pytest.warns(UserWarning, match="looks nothing like"):
        return model.predict(noise, params={"force": True, **params})[0]


@pytest.fixture
def clean(tmp_path):
    """A picture like those at the sites."""
    return write(tmp_path / "clean.png", blob(77, (32, 36))[0])


@pytest.fixture
def predicted(locum, noise, tmp_path):
    def mask(run, site):
        options = ("--out", tmp_path / "masks", "--overwrite", "--force")
        locum("predict", run, noise, "--site", site, *options)
        return read(tmp_path / "masks/noise.png")

    return mask


def test_a_run_shows_lineage_scores_and_what_is_served(finished, locum):
    view = shown(finished / "run")
    versions = json.loads(locum("results", finished / "run", "--json").out)["versions"]
    assert [tags["parent"] for tags in view["tags"]] == ["none", "1", "2"]
    assert view["aliases"] == {"north": 2, "south": 2, "west": 3}
    for metrics, version in zip(view["metrics"], versions, strict=True):
        assert {site: metrics.get(f"dice/{site}") for site in version["dice"]} == version["dice"]
    south = [version["dice"]["south"] for version in versions]
    assert view["metrics"][2]["forgetting/south"] == pytest.approx(south[1] - south[2])
    assert "2024-01-01 to 2024-02-01 (passed the gate)" in view["descriptions"][0]
    assert re.search(r"refused: Dice changed by -0\.\d{3} from version 2", view["descriptions"][2])
    assert "MLflow agrees" in locum("audit", "verify", finished / "run").out


def test_an_alias_loads_what_the_site_serves_after_a_move_a_rollback_and_a_recall(
    run, locum, noise, predicted
):
    run = run.rename(run.with_name("50% of ré?sults #1"))
    locum("rollback", run, "--site", "north", "--reason", "[see](http://x) | <b>", mlflow=True)
    masks = {site: forced(loaded(run, site), noise, site=site) for site in ("north", "south")}
    assert all(np.array_equal(mask, predicted(run, site)) for site, mask in masks.items())
    assert not np.array_equal(*masks.values())
    assert str(run.as_uri()) in client_of(run).get_model_version("trial", "1").source
    assert not any(markup in shown(run)["descriptions"][0] for markup in ("<b>", "[see", "://"))
    locum("recall", run, "--version", 2, "--reason", "wrong", mlflow=True)
    assert shown(run)["aliases"] == {"north": 1, "south": 1}
    assert ["recalled" in tags for tags in shown(run)["tags"]] == [False, True, True]


@pytest.mark.slow
def test_a_model_with_heads_takes_the_site_as_a_parameter(tmp_path, locum, noise, clean, predicted):
    run, keys = (
        tmp_path / "run",
        {"method": {"name": "sequential", "heads": "per_site"}, "gate": False},
    )
    sites = sites_in(tmp_path, "ab", 10)  # Enough patients for a profile, which verdicts need.
    locum("run", scenario_file(tmp_path, sites, **keys), "--out", run, mlflow=True)
    model = loaded(run, "a")
    masks = {site: forced(model, [str(noise)], site=site) for site in "ab"}
    assert all(np.array_equal(mask, predicted(run, site)) for site, mask in masks.items())
    assert not np.array_equal(*masks.values())
    with pytest.raises(UserError, match="no site 'z'"):
        model.predict(clean, params={"site": "z"})

    # Without a site, a scan is routed to one, or refused.
    (routed,) = model.predict(clean, params={"verdicts": True})
    (named,) = model.predict(clean, params={"site": routed["adapter"]})
    assert named.any() and np.array_equal(routed["mask"], named)
    with pytest.raises(UserError, match="is refused"):
        model.predict(noise)


@pytest.mark.filterwarnings("ignore:.*needs review")
def test_a_refused_or_withdrawn_version_does_not_answer(run, locum, clean, tmp_path):
    locum("sync", run)
    wests, norths = loaded(run, "west"), loaded(run, "north")
    with pytest.raises(UserError, match="'north' refused version 3: Dice changed by -0"):
        wests.predict(clean, params={"site": "north"})
    with pytest.warns(UserWarning, match="'north' refused version 3"):
        wests.predict(clean, params={"site": "north", "force": True})
    options = ("--site", "north", "--version", 3, "--out", tmp_path / "masks")
    assert "warning: 'north' refused version 3" in locum("predict", run, clean, *options).err

    # Both models stay loaded, as in a server, and MLflow is not told of the orders.
    locum("rollback", run, "--site", "north", "--reason", "doubt")
    with pytest.raises(UserError, match="rolled back from version 2"):
        norths.predict(clean, params={"site": "north"})
    norths.predict(clean, params={"site": "south"})
    locum("recall", run, "--version", 3, "--reason", "mirrored")
    with pytest.raises(UserError, match=r"was recalled \(mirrored\)"):
        wests.predict(clean, params={"site": "west", "force": True})
    run.rename(tmp_path / "elsewhere")
    with pytest.warns(UserWarning, match="may have been recalled"):
        norths.predict(clean, params={"site": "south"})


def vandalise(run):
    client = client_of(run)
    first, third = (client.get_model_version("trial", number) for number in "13")
    client.set_registered_model_alias("trial", "north", "3")
    client.log_metric(first.run_id, "dice/north", 0.123, step=99)
    client.set_model_version_tag("trial", "1", "parent", "7")
    client.set_model_version_tag("trial", "1", "recalled", "by no one")
    client.set_tag(first.run_id, "served/elsewhere", "always")
    client.log_metric(client.get_model_version("trial", "2").run_id, "dice/west", 0.99)
    client.log_metric(client.get_model_version("trial", "2").run_id, "dice/elsewhere", 0.99)
    client.delete_model_version("trial", "2")
    with TemporaryDirectory() as folder:
        Path(folder, "card.json").write_text("{}")
        client.log_artifacts(first.run_id, folder, "model/data")
    client.delete_run(third.run_id)


def check_repair(run, locum, before):
    vandalise(run)
    report = locum("audit", "verify", run).out
    for words in (
        "1: its metrics differ: dice/north",
        "1: its tag parent",
        "1: its tag recalled is false",
        "1: its run's tag served/elsewhere is false",
        "2: its run has settings or scores",
        "1: its file card.json",
        "2: it is not registered",
        "3: its run was deleted",
        "alias 'north'",
    ):
        assert words in report
    locum("sync", run)
    assert shown(run) == before and "MLflow agrees" in locum("audit", "verify", run).out


def test_edits_are_reported_and_undone(run, finished, locum):
    locum("sync", run)
    check_repair(run, locum, shown(finished / "run"))


def test_a_users_own_notes_and_versions_outlast_a_sync(run, locum):
    locum("sync", run)
    client = client_of(run)
    client.set_model_version_tag("trial", "3", "note", "mine")
    client.set_registered_model_alias("trial", "favourite", "3")
    client.delete_model_version("trial", "2")
    own = client.create_model_version("trial", client.get_model_version("trial", "1").source)
    assert "its version 4 is not in the ledger" in locum("sync", run, expect=1).err
    assert "version 2: it is registered as 5" in locum("audit", "verify", run).out
    client.delete_model_version("trial", own.version)
    locum("sync", run)
    assert shown(run)["tags"][2]["note"] == "mine" and shown(run)["aliases"]["favourite"] == 3


def put_a_migration_behind(file):
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '451aebb31d03'")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda file: file.write_bytes(b"not a database" * 99),
        pytest.param(put_a_migration_behind, marks=pytest.mark.slow),
    ],
)
def test_a_view_that_cannot_be_opened_is_kept_and_rebuilt(run, finished, locum, spoil):
    spoil(run / "mlflow.db")
    spoilt = (run / "mlflow.db").read_bytes()
    shutil.rmtree(run / "artifacts")
    locum("sync", run)
    assert shown(run) == shown(finished / "run") and (run / "mlflow.old1").read_bytes() == spoilt


def test_a_database_that_cannot_be_written_is_not_called_damaged(run):
    """A moved run's paths are rewritten, and no file may grow, as on a full disk."""
    script = (
        "import pathlib, resource, sys; from locum.views.mlflow.database import repair_database;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0));"
        "repair_database(pathlib.Path(sys.argv[1]), 'file:///moved/artifacts')"
    )
    done = subprocess.run([sys.executable, "-c", script, run / "mlflow.db"], capture_output=True)
    assert b"sqlite3.OperationalError" in done.stderr
    assert [file.name for file in run.glob("mlflow.*")] == ["mlflow.db"]


@pytest.mark.slow
def test_a_teams_server_catches_up_after_an_outage(
    run, finished, locum, noise, predicted, tmp_path, monkeypatch, capfd
):
    port, before = free_port(), shown(finished / "run")
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        locum(
            "run",
            scenario_file(tmp_path, sites_in(tmp_path, "a")),
            "--out",
            tmp_path / "other",
            mlflow=True,
        )
        assert "does not answer" in capfd.readouterr().err
    with team_server(tmp_path / "server", port):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        for folder in (run, tmp_path / "other", run):
            locum("sync", folder)
        assert shown(run) == before
        assert len(client_of(run).search_registered_models()) == 2
        check_repair(run, locum, before)
        locum("rollback", run, "--site", "north", "--reason", "doubt", mlflow=True)
        model = loaded(run, "north")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")  # Loading unset it.
        assert np.array_equal(forced(model, noise, site="north"), predicted(run, "north"))
        locum("recall", run, "--version", 1, "--reason", "wrong", mlflow=True)
        with pytest.raises(UserError, match="was recalled"):
            model.predict(noise)
