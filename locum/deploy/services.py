"""The containers of each side, described once: for a Compose file and for the Docker SDK."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from locum.audit.keys import configuration_folder
from locum.deploy.folders import CoordinatorFolder, Kit
from locum.deploy.image import CONTAINER_UID
from locum.scenario.document import write_yaml
from locum.support.ports import LOOPBACK
from locum.support.switches import SWITCHES
from locum.views.mlflow.tracking import local_uri

MLFLOW_PORT = 5000


@dataclass(frozen=True)
class Service:
    """A container on a network of its own. Folders keep their paths, so that records stay valid."""

    name: str
    command: Sequence[str]
    writes: Sequence[Path]
    reads: Sequence[Path] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    published: tuple[str, int] | None = None
    """The host's interface, and the port."""
    gpu: bool = False


def container_user() -> str:
    """The user that containers run as: the caller, so both can use the folders, but never root."""
    return f"{os.getuid()}:{os.getgid()}" if os.getuid() else f"{CONTAINER_UID}:{CONTAINER_UID}"


def coordinator_services(home: CoordinatorFolder) -> list[Service]:
    connection = home.connection
    keys = configuration_folder().resolve()
    mlflow = f"mlflow server --workers 1 --host 0.0.0.0 --port {MLFLOW_PORT} --no-serve-artifacts"
    return [
        Service(
            f"{connection.name}-coordinator",
            ["locum", "deploy", "up", str(home.path), "--foreground", "--listen", "0.0.0.0"],
            writes=[home.path, keys],
            environment={"LOCUM_CONFIG": str(keys)},
            published=(connection.interface, connection.port),
        ),
        Service(
            f"{connection.name}-mlflow",
            [*mlflow.split(), "--backend-store-uri", local_uri(home.run)],
            writes=[home.run],
            environment=SWITCHES,
            published=(LOOPBACK, MLFLOW_PORT),
        ),
    ]


def site_service(
    kit: Kit, data: Iterable[Path], variables: Mapping[str, str], device: str
) -> Service:
    folders = set(data)
    outermost = sorted(folder for folder in folders if folders.isdisjoint(folder.parents))
    outside_kit = [folder for folder in outermost if kit.path not in (folder, *folder.parents)]
    return Service(
        kit.connection.name,
        ["locum", "site", "start", str(kit.path), "--device", device],
        writes=[kit.state],
        reads=[kit.path, *outside_kit],
        environment=variables,
        gpu=device.startswith("cuda"),
    )


def write_compose(path: Path, name: str, services: Sequence[Service]) -> None:
    content = {
        "name": name.lower(),
        "services": {service.name: _in_compose(service, name.lower()) for service in services},
        "networks": {service.name: {} for service in services},
    }
    write_yaml(
        path,
        content,
        "Written by Locum for this machine's paths, and written again when they change.",
    )


def _in_compose(service: Service, image: str) -> dict[str, Any]:
    mounts = [(path, True) for path in service.reads] + [(path, False) for path in service.writes]
    entry = {
        "build": {"context": "image", "args": {"BASE": "${LOCUM_BASE_IMAGE:-python:3.12-slim}"}},
        "image": image,
        "pull_policy": "build",  # Never a stranger's image of the same name.
        "container_name": service.name,
        "command": list(map(_literal, service.command)),
        "user": container_user(),
        "environment": {key: _literal(value) for key, value in service.environment.items()},
        "volumes": [
            {
                "type": "bind",
                "source": _literal(path),
                "target": _literal(path),
                "read_only": read_only,
            }
            for path, read_only in mounts
        ],
        "networks": [service.name],
        "restart": "unless-stopped",
        "init": True,
        "cap_drop": ["ALL"],
        "security_opt": ["no-new-privileges"],
    }
    if service.published:
        interface, port = service.published
        entry["ports"] = [f"{interface}:{port}:{port}"]
    return entry | ({"gpus": "all"} if service.gpu else {})


def _literal(text: object) -> str:
    """Escape dollar signs, which Compose would expand."""
    return str(text).replace("$", "$$")
