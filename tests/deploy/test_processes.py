"""Flower's own engines: Ray, and a SuperLink with SuperNodes."""

import json
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import pytest

from locum.audit.activity import Activity
from locum.deploy.certificates import make_site_key
from locum.deploy.process_tree import process_tree
from locum.deploy.superlink import flower_environment
from locum.support.ports import free_port
from tests.deployments import Deployment, has_scored, small_scenario
from tests.making import facts, models, read

pytestmark = pytest.mark.slow


def processes(folder, word=""):
    """Those that work in this test's folders. All that Locum starts for Flower do."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cwd().startswith(str(folder)) and any(
                part.endswith(word) for part in process.cmdline()[:4]
            ):
                found.append(process)
    return found


def test_all_three_runtimes_give_the_same_models(tmp_path, locum):
    scenario = small_scenario(tmp_path)
    for runtime in ("local", "ray"):
        outcome = locum("run", scenario, "--out", tmp_path / runtime, "--runtime", runtime)
        assert "version 3 trained at c" in outcome.err
    deployment = Deployment(locum, scenario)
    run, image = deployment.run, tmp_path / "a/images/case0.png"
    with deployment.up(), ExitStack() as sites:
        assert "right certificate" in locum("site", "check", deployment.kit("a")).out
        sites.enter_context(deployment.site("a"))
        deployment.wait_until(lambda state: "a" in state.sites)
        sites.enter_context(deployment.site("b"))
        deployment.wait_until(has_scored(2, "a", "b"))
        assert deployment.status()["waiting_for"] == ["c"]
        locum("approve", run, "--site", "a", "--version", 2, "--reason", "reviewed")
        sites.enter_context(deployment.site("c"))
        deployment.wait_until(has_scored(3, *"abc"))
    assert models(tmp_path / "local") == models(tmp_path / "ray") == models(run)
    assert not deployment.status()["running"] and not processes(tmp_path)
    locum("site", "predict", deployment.kit("a"), image, "--out", tmp_path / "there")
    locum("predict", run, image, "--site", "a", "--out", tmp_path / "here")
    assert (read(tmp_path / "there/case0.png") == read(tmp_path / "here/case0.png")).all()
    locum("audit", "verify", run)


def test_a_run_that_fails_on_ray_is_reported_as_failed(tmp_path, locum):
    scenario = small_scenario(tmp_path, "a", training={"steps": 9, "learning_rate": 1e30})
    outcome = locum("run", scenario, "--out", tmp_path / "run", "--runtime", "ray", expect=1)
    assert "Training diverged at 'a'" in outcome.err and not processes(tmp_path)


def test_sites_reach_only_the_fleet_and_only_with_an_enrolled_key(tmp_path, locum):
    deployment = Deployment(locum, small_scenario(tmp_path, "ab"))
    authority, address = deployment.kit("a") / "ca.crt", f"127.0.0.1:{deployment.port}"
    environment = flower_environment(tmp_path)
    (tmp_path / "config.toml").write_text(
        f'[superlink]\ndefault = "it"\n[superlink.it]\naddress = "{address}"\n'
        f'root-certificates = "{authority}"\n'
    )

    def connect(key):
        options = ["--root-certificates", authority, "--auth-supernode-private-key", key]
        command = ["flower-supernode", "--superlink", address, "--port", str(free_port()), *options]
        log = tmp_path / f"{key.stem}.log"
        with process_tree(command, log=log, environment=environment) as node:
            return node.wait(timeout=300), log.read_text()

    stranger = tmp_path / "stranger.key"
    make_site_key(stranger)
    with deployment.up(), deployment.site("b"):
        deployment.wait_until(lambda state: "b" in state.sites)
        locum("deploy", "revoke", deployment.folder, "a", "--reason", "the key was lost")
        for command in (["supernode", "register", tmp_path / "stranger.pub"], ["ls"]):
            done = subprocess.run(
                ["flwr", *command, "--format", "json"], env=environment, capture_output=True
            )
            assert not json.loads(done.stdout)["success"]
        trust = ssl.create_default_context(cafile=authority)
        with httpx.Client(base_url=f"https://{address}", verify=trust, trust_env=False) as client:
            paths = [
                "/v1/control/start-run",
                "/v1/fleet/register-node",
                "/v1/fleet/%2e%2e/control/list-runs",
                "/",
            ]
            assert {client.post(path).status_code for path in paths} == {403}
            protobuf = {"content-type": "application/protobuf"}
            assert client.post("/v1/fleet/pull-messages", headers=protobuf).status_code == 401
        for key in (stranger, deployment.kit("a") / "site.key"):
            code, log = connect(key)
            assert code == 1 and "Exit Code: 305" in log
    assert [fact.site for fact in facts(deployment.run, "site_joined")] == ["b"]


class Cable:
    """Carries a site's connections to the coordinator, unless it is cut."""

    def __init__(self, target):
        self._listener, self._target, self._ends = (
            socket.create_server(("127.0.0.1", 0)),
            target,
            [],
        )
        self.port, self._is_cut = self._listener.getsockname()[1], False
        threading.Thread(target=self._accept, daemon=True).start()

    @contextmanager
    def cut(self):
        self._is_cut = True
        yield
        self._is_cut = False

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            with suppress(OSError):
                far = socket.create_connection(("127.0.0.1", self._target))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._carry, args=ends, daemon=True).start()
                continue
            near.close()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if self._is_cut:  # Packets vanish, and neither end is told.
                    return
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)


def test_every_fault_in_mid_visit_ends_in_a_retry_or_a_resume(tmp_path, locum):
    deployment = Deployment(
        locum, small_scenario(tmp_path, "a", method="sequential", training={"steps": 400})
    )
    kit, cable = deployment.kit("a"), Cable(deployment.port)
    connection = json.loads((kit / "connection.json").read_text())
    (kit / "connection.json").write_text(json.dumps(connection | {"port": cable.port}))

    def end(word, how):
        (process,) = processes(tmp_path, word)
        how(process)

    def is_training():
        return "training" in [doing for doing, _ in Activity.of(deployment.run).sites.values()]

    def cut_the_network():
        with cable.cut():
            deployment.wait_until(lambda state: not state.online)

    def kill_the_whole_coordinator():
        psutil.Process(int((deployment.run.parent / ".pid").read_text().split()[1])).kill()
        deployment.wait_until(lambda _: not processes(deployment.run.parent))
        locum("deploy", "up", deployment.folder)

    faults = {
        "node restarted": lambda: end("deploy.node", psutil.Process.terminate),
        "node killed": lambda: end("deploy.node", psutil.Process.kill),
        "network cut": cut_the_network,
        "SuperLink crash": lambda: end("deploy.private_link", psutil.Process.kill),
        "ServerApp crash": lambda: end("flwr-serverapp", psutil.Process.kill),
        "coordinator crash": kill_the_whole_coordinator,
    }
    with deployment.up(), deployment.site("a"):
        deployment.wait_until(has_scored(1, "a"))
        for version, (name, fault) in enumerate(faults.items(), start=2):
            locum("deploy", "visit", deployment.folder, "a")
            deployment.wait_until(lambda _: is_training())
            time.sleep(1.5)  # For the request to reach the site.
            began = time.monotonic()
            fault()
            assert len(models(deployment.run)) == version - 1
            deployment.wait_until(has_scored(version, "a"))
            print(f"{name}: recovered in {time.monotonic() - began:.0f} s")
    parents = [fact.parent for fact in facts(deployment.run, "version_trained")]
    assert parents == [None, *range(1, 7)]
    locum("audit", "verify", deployment.run)
    assert not processes(tmp_path)
