import signal
import socket
import subprocess
import sys
from urllib.request import urlopen

import psutil
import pytest

from locum.methods.scenario import load


@pytest.mark.parametrize("command", [["--help"], ["status"], ["results"], ["audit", "log"]])
def test_quick_commands_load_no_heavy_library(finished, command):
    arguments = command if command == ["--help"] else [*command, finished / "run"]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "locum", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & {"torch", "numpy", "mlflow", "flwr"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("run", "dmo"), "Did you mean 'demo'?"),
        (("status", "nowhere"), "is not a run"),
        (("check", "demo", "--device", "tpu"), "is not available here"),
    ],
)
def test_a_mistake_exits_2_with_a_remedy(locum, arguments, message):
    outcome = locum(*arguments, expect=2)
    assert message in outcome.err and not outcome.out


def test_shipped_things_are_listed_and_a_copy_stands_alone(locum, tmp_path, monkeypatch):
    assert "Elastic weight consolidation" in locum("methods").out
    assert "cardiac phantoms" in locum("scenarios").out
    monkeypatch.setenv("LOCUM_DATA", "/data")
    locum("scenarios", "hippocampus", "--out", tmp_path)
    patients = load(tmp_path / "hippocampus.yaml").sites[0].patient
    assert [str(path) for path in tmp_path.glob("*.csv")] == [patients]


@pytest.mark.slow
def test_the_ui_serves_the_run_on_loopback_and_stops_whole(run):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "locum", "ui", run, "--port", str(port), "--no-browser"]
    with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            assert ui.stdout.readline().startswith(f"http://127.0.0.1:{port}/#/experiments/")
            query = "api/2.0/mlflow/registered-models/alias?name=trial&alias=west"
            with urlopen(f"http://127.0.0.1:{port}/{query}", timeout=90) as reply:
                assert b'"version": "3"' in reply.read()
            children = ui.children(recursive=True)
            addresses = {
                connection.laddr.ip for child in children for connection in child.net_connections()
            }
            assert addresses == {"127.0.0.1"}
        finally:
            ui.send_signal(signal.SIGTERM)
    _, alive = psutil.wait_procs(children, timeout=30)
    assert not [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]
