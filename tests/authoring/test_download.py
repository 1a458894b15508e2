import hashlib
import shutil
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import pytest
from monai.apps import DecathlonDataset

from tests.making import paired_site, surveyed

TASK = "Task04_Hippocampus"


@pytest.fixture
def mirror(tmp_path):
    paired_site(tmp_path / "served" / TASK)
    archive = shutil.make_archive(tmp_path / "served" / TASK, "tar", tmp_path / "served", TASK)
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        checksum = hashlib.md5(Path(archive).read_bytes()).hexdigest()
        yield (
            ("--mirror", f"http://127.0.0.1:{server.server_port}", "--out", tmp_path / "data"),
            checksum,
        )
        server.shutdown()


def test_a_task_arrives_with_its_licence_and_checksum(mirror, locum, tmp_path, monkeypatch):
    options, checksum = mirror
    monkeypatch.setitem(DecathlonDataset.md5, TASK, checksum)
    shown = locum("download", "hippocampus", *options).err
    assert "CC BY-SA 4.0" in shown and checksum in shown
    assert [path.name for path in (tmp_path / "data").iterdir()] == [TASK]
    assert len(surveyed(tmp_path / "data" / TASK).items) == 5
    assert "exists" in locum("download", TASK, *options, expect=2).err


@pytest.mark.parametrize(
    ("name", "code", "message"),
    [("Task04", 1, "checksum is wrong"), ("spleen", 1, "404"), ("hipocampus", 2, "'hippocampus'?")],
)
def test_a_failed_download_leaves_nothing(mirror, locum, tmp_path, name, code, message):
    assert message in locum("download", name, *mirror[0], expect=code).err
    assert not list(tmp_path.glob("data/*"))
