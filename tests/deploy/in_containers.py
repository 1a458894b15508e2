"""Runs the coordinator, MLflow and two sites in containers, through a rollback.

    python -m tests.deploy.in_containers compose|sdk [HOST]

It needs a Docker engine, and port 5000 free. HOST is an address of this machine that containers
reach: by default that of Docker's bridge. LOCUM_BASE_IMAGE replaces the Python base image.
"""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import docker

from mlflow import MlflowClient
from tests.deployments import Deployment, has_scored, small_scenario

REACHES = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 3)"


def locum(*arguments):
    command = [sys.executable, "-m", "locum", *map(str, arguments)]
    return SimpleNamespace(out=subprocess.check_output(command, text=True))


def compose(folder, *arguments):
    subprocess.run(["docker", "compose", "--file", folder / "compose.yaml", *arguments], check=True)


def start(how, deployment, stack):
    home, kits = deployment.run.parent, [deployment.kit(site) for site in "ab"]
    if how == "sdk":
        stack.callback(locum, "deploy", "down", home)
        locum("deploy", "up", home, "--docker")
        for kit in kits:
            stack.callback(locum, "site", "stop", kit)
            locum("site", "start", kit, "--docker")
        return
    locum("deploy", "compose", home)
    for kit in kits:
        locum("site", "compose", kit)
    for folder in (home, *kits):
        stack.callback(compose, folder, "down")
        compose(folder, "up", "--detach", "--build")


def check_isolation(deployment, host, data):
    containers = docker.from_env().containers.list(filters={"name": "locum-trial-"})
    assert len(containers) == 4
    assert all(container.exec_run("id -u").output.strip() != b"0" for container in containers)
    by_role = {container.name.rpartition("-")[2]: container for container in containers}
    site, mlflow = by_role["a"], by_role["mlflow"]
    assert b"Read-only" in site.exec_run(["touch", str(data / "new")]).output
    (network,) = mlflow.attrs["NetworkSettings"]["Networks"].values()
    targets = [(host, deployment.port), (host, 5000), (network["IPAddress"], 5000)]
    codes = [
        site.exec_run(["python", "-c", REACHES, at, str(port)]).exit_code for at, port in targets
    ]
    assert [code == 0 for code in codes] == [True, False, False]


def main(how, host="172.17.0.1"):
    with TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch)
        folder.chmod(0o755)
        os.environ["LOCUM_CONFIG"] = str(folder / "configuration")
        deployment = Deployment(locum, small_scenario(folder, "ab"), host=host)
        start(how, deployment, stack)
        first = deployment.wait_until(has_scored(2, "a", "b")).versions[1].site
        for version in (1, 2):
            locum(
                "approve", deployment.run, "--site", first, "--version", version, "--reason", "ok"
            )
        deployment.wait_until(lambda state: state.sites[first].applied[0] == 2)
        locum("rollback", deployment.run, "--site", first, "--reason", "to try it")
        deployment.wait_until(lambda state: state.sites[first].applied[0] == 1)
        check_isolation(deployment, host, folder / "a")
        image = folder / first / "images/case0.png"
        masks = locum("site", "predict", deployment.kit(first), image, "--out", folder / "masks")
        assert "from version 1" in masks.out
        client = MlflowClient("http://127.0.0.1:5000", "http://127.0.0.1:5000")
        assert str(client.get_registered_model("trial").aliases[first]) == "1"
        print(
            locum("deploy", "status", deployment.folder).out,
            locum("audit", "verify", deployment.run).out,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
