"""A SuperLink of Locum's own on loopback, driven through Flower's command line."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import tomli_w

from locum.deploy import shim
from locum.deploy.certificates import Certificates
from locum.deploy.process_tree import process_tree
from locum.support.errors import RunError
from locum.support.ports import LOOPBACK, free_port, listens
from locum.support.switches import FLOWER_HOME

SECONDS_TO_START = 180


def flower_environment(home: Path, **more: str) -> dict[str, str]:
    """The environment for Flower's processes.

    Flower starts its helpers by name, and they must talk over loopback, never through a proxy.
    """
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    direct = ",".join(
        filter(None, [LOOPBACK, os.environ.get("no_proxy"), os.environ.get("NO_PROXY")])
    )
    quiet = {"FLWR_LOG_LEVEL": os.environ.get("FLWR_LOG_LEVEL", "WARNING")}  # Or it logs each poll.
    homes = dict.fromkeys(("FLWR_HOME", FLOWER_HOME), str(home))
    return {**os.environ, **homes, "PATH": path, "no_proxy": direct, **quiet, **more}


@dataclass(frozen=True)
class SuperLink:
    process: subprocess.Popen[bytes]
    port: int
    home: Path
    log: Path
    environment: Mapping[str, str]

    def start_run(self, settings: Mapping[str, str], *options: str) -> str:
        folder = self.home / "locum"
        folder.mkdir(exist_ok=True)
        (folder / shim.PROJECT_FILE).write_text(tomli_w.dumps(shim.project(settings)), "utf-8")
        return self.start_app(folder, *options)

    def start_app(self, folder: Path, *options: str) -> str:
        """Returns the run's id."""
        return str(self._flwr("run", str(folder), "own", *options)["run-id"])

    def status(self, run: str) -> str:
        """The run's status, such as 'running', 'finished:completed' or 'finished:failed'."""
        return str(self._flwr("ls", "own", "--run-id", run)["runs"][0]["status"])

    def has_ended(self, run: str) -> bool:
        return self.status(run).startswith("finished")

    def copy_log(self, run: str) -> None:
        """Append to the log what the ServerApp printed, which only the SuperLink has."""
        with self.log.open("ab") as file, suppress(subprocess.TimeoutExpired):
            command = ["flwr", "log", run, "own", "--show"]
            subprocess.run(command, env=self.environment, stdout=file, stderr=file, timeout=30)

    def register(self, public_key: str) -> str:
        """Returns the node's id."""
        file = self.home / "node.pub"
        file.write_text(public_key, encoding="utf-8")
        return str(self._flwr("supernode", "register", str(file), "own")["node-id"])

    def unregister(self, node: str) -> None:
        self._flwr("supernode", "unregister", node, "own")

    def _flwr(self, *arguments: str) -> dict[str, Any]:
        command = ["flwr", *arguments, "--format", "json"]
        try:
            done = subprocess.run(
                command,
                env=self.environment,
                cwd=self.home,
                capture_output=True,
                timeout=SECONDS_TO_START,
            )
            reply: dict[str, Any] = json.loads(done.stdout)
        except (ValueError, subprocess.TimeoutExpired):
            reply = {}
        if not reply.get("success"):
            cause = " ".join(str(reply.get("error-message", "it gave no answer")).split())
            raise RunError(f"`flwr {arguments[0]}` failed: {cause}")
        return reply


@contextmanager
def superlink(
    *, log: Path, certificates: Certificates | None, environment: Mapping[str, str]
) -> Iterator[SuperLink]:
    """Start a SuperLink, which runs simulations if it is given no certificates.

    It keeps nothing on disk, since the ledger is the state.
    """
    port = free_port()
    connection: dict[str, Any] = {"address": f"{LOOPBACK}:{port}"}
    command = [sys.executable, "-P", "-m", "locum.deploy.private_link", str(os.getpid())]
    command += ["--host", LOOPBACK, "--port", str(port)]
    if certificates:
        connection["root-certificates"] = str(certificates.authority)
        command += ["--enable-supernode-auth", f"--ssl-ca-certfile={certificates.authority}"]
        command += [f"--ssl-certfile={certificates.own}", f"--ssl-keyfile={certificates.key}"]
    else:
        connection["insecure"] = True
        command += ["--insecure", "--simulation"]
    with TemporaryDirectory(prefix="locum-") as folder:
        home = Path(folder)
        settings = {"superlink": {"default": "own", "own": connection}}
        (home / "config.toml").write_text(tomli_w.dumps(settings), encoding="utf-8")
        environment = flower_environment(home, **environment)
        with process_tree(command, log=log, environment=environment) as process:
            deadline = time.monotonic() + SECONDS_TO_START
            while not listens(port):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RunError(f"Flower's SuperLink did not start. Details are in {log}.")
                time.sleep(0.1)
            yield SuperLink(process, port, home, log, environment)
