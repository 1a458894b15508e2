"""Build, start, watch and stop services through the Docker SDK."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import docker
from docker.types import DeviceRequest, Mount

from locum.deploy.image import CONTAINER_UID
from locum.deploy.services import Service, container_user
from locum.support.errors import RunError, UserError
from locum.support.progress import say

LABEL = "locum.deployment"


def start(name: str, context: Path, services: Sequence[Service]) -> None:
    with _docker_client() as client:
        say("Building the image...")
        base_image = os.environ.get("LOCUM_BASE_IMAGE")
        base = {"BASE": base_image} if base_image else {}
        image, _ = client.images.build(path=str(context), tag=name.lower(), buildargs=base, rm=True)
        stop(name)
        give_to_container_user(services)
        for service in services:
            client.networks.create(service.name, labels={LABEL: name})
            mounts = [Mount(str(path), str(path), "bind", read_only=True) for path in service.reads]
            mounts += [Mount(str(path), str(path), "bind") for path in service.writes]
            gpus = [DeviceRequest(count=-1, capabilities=[["gpu"]])] if service.gpu else []
            client.containers.run(
                image.id,
                list(service.command),
                name=service.name,
                labels={LABEL: name},
                user=container_user(),
                environment=dict(service.environment),
                mounts=mounts,
                network=service.name,
                ports={service.published[1]: service.published} if service.published else {},
                device_requests=gpus,
                restart_policy={"Name": "unless-stopped"},
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                init=True,
                detach=True,
            )


def wait_until(name: str, is_ready: Callable[[], bool]) -> None:
    """Wait for `is_ready`. If a container ends first, stop all, or Docker restarts it for ever."""
    with _docker_client() as client:
        while not is_ready():
            for container in client.containers.list(all=True, filters=_label_filter(name)):
                if container.status != "running" or container.attrs["RestartCount"]:
                    last = container.logs(tail=3).decode(errors="replace").strip()
                    stop(name)
                    raise RunError(f"The container {container.name} ended: {last}")
            time.sleep(0.5)


def states(name: str) -> dict[str, str]:
    with _docker_client() as client:
        containers = client.containers.list(all=True, filters=_label_filter(name))
        return {container.name: container.status for container in containers}


def stop(name: str) -> None:
    with _docker_client() as client:
        for container in client.containers.list(all=True, filters=_label_filter(name)):
            container.stop(timeout=30)
            container.remove()
        for network in client.networks.list(filters=_label_filter(name)):
            network.remove()


def give_to_container_user(services: Sequence[Service]) -> None:
    """When run as root, give the folders to the containers' user.

    Of the read-only folders only the first, a site's kit, changes owner, and never the data.
    """
    if os.getuid() == 0:
        folders = {path for service in services for path in (*service.writes, *service.reads[:1])}
        for folder in folders:
            for path in (folder, *folder.rglob("*")):
                os.chown(path, CONTAINER_UID, CONTAINER_UID, follow_symlinks=False)


def _label_filter(name: str) -> dict[str, str]:
    return {"label": f"{LABEL}={name}"}


@contextmanager
def _docker_client() -> Iterator[Any]:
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
