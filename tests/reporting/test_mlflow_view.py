import json

import pytest
from mlflow import MlflowClient

from locum.reporting.mlflow_store import tracking_uri
from locum.reporting.mlflow_view import RunView


def shown(run):
    client = MlflowClient(tracking_uri(run), tracking_uri(run))
    versions = sorted(client.search_model_versions("name = 'trial'"), key=lambda it: it.version)
    runs = client.search_runs([client.get_experiment_by_name("trial").experiment_id])
    assert len(runs) == len(versions)
    return {
        "parents": [version.tags["parent"] for version in versions],
        "metrics": [client.get_run(version.run_id).data.metrics for version in versions],
        "aliases": {k: int(it) for k, it in client.get_registered_model("trial").aliases.items()},
    }


def test_a_run_shows_lineage_scores_and_what_is_served(finished, locum):
    view = shown(finished / "run")
    versions = json.loads(locum("results", finished / "run", "--json").out)["versions"]
    assert view["parents"] == ["none", "1", "2"]
    assert view["aliases"] == {"north": 2, "south": 2, "west": 3}
    for metrics, version in zip(view["metrics"], versions, strict=True):
        assert {site: metrics.get(f"dice/{site}") for site in version["dice"]} == version["dice"]
    south = [version["dice"]["south"] for version in versions]
    assert view["metrics"][2]["forgetting/south"] == pytest.approx(south[1] - south[2])


def test_a_rollback_moves_only_that_sites_alias(run, locum):
    locum("rollback", run, "--site", "north", "--reason", "misses small lesions")
    assert shown(run)["aliases"] == {"north": 1, "south": 2, "west": 3}


def test_the_view_is_rebuilt_from_the_ledger_without_duplicates(run, finished):
    odd = run.rename(run.with_name("50% of ré?sults #1"))
    (odd / "mlflow.db").unlink()
    for _ in range(2):
        RunView(odd).sync()
    assert (odd / "mlflow.db").exists()
    assert shown(odd) == shown(finished / "run")
