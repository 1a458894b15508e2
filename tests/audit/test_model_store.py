import hashlib

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from locum.audit.model_store import ModelStore
from locum.support.errors import RunError
from tests.making import models, scenario_file, sites_in

SIZE = 10_000


def model(sites, body=0):
    tensors = {"weights/body.kernel": np.full(SIZE, body, np.float32)}
    for site in range(sites):
        tensors[f"weights/heads.at_{site}.bias"] = np.full(SIZE, -1 - site, np.float32)
        tensors[f"weights/heads.at_{site}.batches"] = np.full(1, site, np.int64)
    return safetensors.numpy.save(tensors)


def bytes_on_disk(*folders):
    files = [path.stat() for folder in folders for path in folder.rglob("*") if path.is_file()]
    return sum({status.st_ino: status.st_size for status in files}.values())


@given(st.lists(st.integers(0, 5), max_size=4))
def test_each_model_comes_back_under_its_own_hash(tmp_path_factory, counts):
    store = ModelStore(tmp_path_factory.mktemp("run"))
    contents = [model(sites, body) for body, sites in enumerate(counts)]
    digests = [store.put_version(content) for content in contents]
    assert digests == [hashlib.sha256(content).hexdigest() for content in contents]
    assert [store.get(digest) for digest in digests] == contents


def test_an_unchanged_head_is_stored_once(tmp_path):
    for sites in range(1, 21):
        ModelStore(tmp_path).put_version(model(sites, body=sites))
    assert bytes_on_disk(tmp_path) < 1.1 * 20 * 2 * 4 * SIZE


def test_any_changed_or_missing_file_is_named(tmp_path):
    store = ModelStore(tmp_path)
    digest = store.put_version(model(2))
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert len(files) > 3
    for path in files:
        content = path.read_bytes()
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(RunError, match=path.name):
            store.get(digest)
        path.unlink()
        with pytest.raises(RunError, match=path.stem):
            store.get(digest)
        path.write_bytes(content)


def test_a_whole_file_from_an_export_replaces_damaged_parts(tmp_path):
    store = ModelStore(tmp_path)
    digest = store.put_version(model(2))
    next(tmp_path.glob("models/parts/*")).unlink()
    store.path(digest).write_bytes(model(2))
    assert store.get(digest) == model(2)


@pytest.mark.slow
def test_mlflow_holds_no_second_copy_and_mends_a_lost_one(locum, tmp_path):
    run = tmp_path / "run"
    scenario = scenario_file(tmp_path, sites_in(tmp_path, "ab"), training={"steps": 2})
    locum("run", scenario, "--out", run, mlflow=True)
    copies = list(run.glob("artifacts/*/artifacts/model/data/models"))
    assert len(copies) == 2
    assert bytes_on_disk(run / "models", *copies) == bytes_on_disk(run / "models")
    next(copies[0].glob("parts/*")).unlink()
    assert "weights are missing" in locum("audit", "verify", run).out
    locum("sync", run)
    assert "MLflow agrees" in locum("audit", "verify", run).out

    locum("audit", "export", run, "--out", tmp_path / "export")
    for digest in models(run):
        whole = tmp_path / "export" / "models" / f"{digest}.safetensors"
        assert hashlib.sha256(whole.read_bytes()).hexdigest() == digest
