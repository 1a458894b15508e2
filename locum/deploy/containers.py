"""Build, start, watch and stop services through the Docker SDK."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker
from docker.types import DeviceRequest, Mount

from locum.deploy.image import UNPRIVILEGED
from locum.deploy.services import Service, container_user
from locum.support.errors import RunError, UserError
from locum.support.progress import say

LABEL = "locum.deployment"


def start(name: str, context: Path, services: Sequence[Service]) -> None:
    with _engine() as client:
        say("Building the image...")
        base = {"BASE": it} if (it := os.environ.get("LOCUM_BASE_IMAGE")) else {}
        image, _ = client.images.build(path=str(context), tag=name.lower(), buildargs=base, rm=True)
        stop(name)
        hand_over(services)
        for service in services:
            client.networks.create(service.name, labels={LABEL: name})
            mounts = [Mount(str(it), str(it), "bind", read_only=True) for it in service.reads]
            client.containers.run(
                image.id,
                list(service.command),
                name=service.name,
                labels={LABEL: name},
                user=container_user(),
                environment=dict(service.environment),
                mounts=[*mounts, *(Mount(str(it), str(it), "bind") for it in service.writes)],
                network=service.name,
                ports={service.published[1]: service.published} if service.published else {},
                device_requests=[DeviceRequest(count=-1, capabilities=[["gpu"]])] * service.gpu,
                restart_policy={"Name": "unless-stopped"},
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                init=True,
                detach=True,
            )


def wait_until(name: str, is_ready: Callable[[], bool]) -> None:
    """If a container ends first, all are stopped, since Docker would restart it for ever."""
    with _engine() as client:
        while not is_ready():
            for container in client.containers.list(all=True, filters=_of(name)):
                if container.status != "running" or container.attrs["RestartCount"]:
                    last = container.logs(tail=3).decode(errors="replace").strip()
                    stop(name)
                    raise RunError(f"The container {container.name} ended: {last}")
            time.sleep(0.5)


def states(name: str) -> dict[str, str]:
    with _engine() as client:
        return {it.name: it.status for it in client.containers.list(all=True, filters=_of(name))}


def stop(name: str) -> None:
    with _engine() as client:
        for container in client.containers.list(all=True, filters=_of(name)):
            container.stop(timeout=30)
            container.remove()
        for network in client.networks.list(filters=_of(name)):
            network.remove()


def hand_over(services: Sequence[Service]) -> None:
    """Root's folders go to the containers' user. Never the data, which is only read."""
    if os.getuid() == 0:
        for folder in {it for service in services for it in (*service.writes, *service.reads[:1])}:
            for path in (folder, *folder.rglob("*")):
                os.chown(path, UNPRIVILEGED, UNPRIVILEGED, follow_symlinks=False)


def _of(name: str) -> dict[str, str]:
    return {"label": f"{LABEL}={name}"}


@contextmanager
def _engine() -> Iterator[Any]:
    try:
        client = docker.from_env()
    except docker.errors.DockerException:
        raise UserError(
            "--docker: no Docker engine answers. Start it, or leave that out."
        ) from None
    try:
        yield client
    except docker.errors.DockerException as error:
        raise RunError(f"Docker failed: {error}") from None
    finally:
        client.close()
