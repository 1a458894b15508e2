"""Start, watch and stop a deployment's coordinator."""

import os
import signal
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from filelock import FileLock, Timeout

from locum.audit.activity import Activity
from locum.audit.ledger import COORDINATOR_LOCK, FAILURE_FILE, WRITER_LOCK, Ledger
from locum.deploy.folders import CoordinatorFolder
from locum.deploy.services import Service, coordinator_services, write_compose
from locum.support.errors import RunError, UserError
from locum.support.files import is_locked
from locum.support.progress import logging_to
from locum.views.status import Status, status_of

SECONDS_TO_WAIT = 240
IN_DOCKER = "docker"


@dataclass(frozen=True)
class Busy:
    """What a site is doing, and for how long it has been."""

    doing: str
    seconds: float


@dataclass(frozen=True)
class Deployment:
    """What `locum deploy status` shows."""

    address: str
    run: str
    running: bool
    fault: str | None
    """Why training is held up, if it is."""
    busy: dict[str, Busy]
    containers: dict[str, str]
    without_key: list[str]
    """Sites whose key has yet to come, or was revoked."""
    waiting_for: list[str]
    status: Status


def up(folder: Path, *, docker: bool = False, listen: str | None = None) -> None:
    """Start the coordinator in the background, and return once it runs."""
    home = CoordinatorFolder.open(folder)
    if is_locked(home.lock):
        raise _running_already(home)
    Ledger.open(home.run).compare_with_known_heads()
    is_ready = partial(is_locked, home.run / COORDINATOR_LOCK)
    if docker:
        from locum.deploy import containers

        (home.path / IN_DOCKER).touch()
        try:
            containers.start(home.connection.name, home.image, _prepare_containers(home))
        except UserError:
            (home.path / IN_DOCKER).unlink()  # There is no engine, and nothing to stop.
            raise
        except RunError:
            down(folder)
            raise
        containers.wait_until(home.connection.name, is_ready)
        return
    command = [sys.executable, "-P", "-m", "locum", "deploy", "up", str(home.path), "--foreground"]
    if listen:
        command += ["--listen", listen]
    with home.log.open("ab") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    deadline = time.monotonic() + SECONDS_TO_WAIT
    while not is_ready():
        if process.poll() is not None or time.monotonic() > deadline:
            process.terminate()
            last = home.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise RunError(f"The coordinator did not start. {home.log} ends with: {last}")
        time.sleep(0.2)


def prepare_compose(folder: Path) -> Path:
    """Returns the Compose file, written for this machine's paths."""
    home = CoordinatorFolder.open(folder)
    _prepare_containers(home)
    return home.compose


def _prepare_containers(home: CoordinatorFolder) -> list[Service]:
    """Write this machine's Compose file, and create the files that containers would race for."""
    from locum.deploy.containers import give_to_container_user
    from locum.views.mlflow.opening import view_of

    services = coordinator_services(home)
    write_compose(home.compose, home.connection.name, services)
    view_of(home.run).sync()
    for lock in (home.lock, home.run / COORDINATOR_LOCK, home.run / WRITER_LOCK):
        lock.touch()
    give_to_container_user(services)
    return services


def serve(folder: Path, *, listen: str | None = None) -> None:
    """Run the coordinator in the foreground, until interrupted."""
    from locum.deploy.supervisors import keep_coordinating

    home = CoordinatorFolder.open(folder)
    try:
        held = FileLock(home.lock).acquire(timeout=2)
    except Timeout:
        raise _running_already(home) from None
    with held, home.log.open("a", encoding="utf-8") as log, logging_to(log):
        home.pid.write_text(f"{socket.gethostname()} {os.getpid()}")
        keep_coordinating(home, listen or home.connection.interface)


def down(folder: Path) -> bool:
    """Stop the coordinator, and return whether it was running.

    A visit that is cut short is made again after the next start.
    """
    home = CoordinatorFolder.open(folder)
    was_running = is_locked(home.lock)
    if (home.path / IN_DOCKER).exists():
        from locum.deploy import containers

        containers.stop(home.connection.name)
        (home.path / IN_DOCKER).unlink()
    if is_locked(home.lock):
        host, _, pid = home.pid.read_text().rpartition(" ")
        if host != socket.gethostname():
            raise UserError(f"{home.path}: runs in a container, or on {host}. Stop it there.")
        os.kill(int(pid), signal.SIGTERM)
        try:
            FileLock(home.lock).acquire(timeout=SECONDS_TO_WAIT).lock.release()
        except Timeout:
            raise RunError(
                f"The coordinator, process {pid}, does not stop. See {home.log}."
            ) from None
    return was_running


def status(folder: Path) -> Deployment:
    home = CoordinatorFolder.open(folder)
    state = Ledger.open(home.run).state
    running = is_locked(home.run / COORDINATOR_LOCK)
    container_states = {}
    if (home.path / IN_DOCKER).exists():
        from locum.deploy import containers

        container_states = containers.states(home.connection.name)
    fault = home.run / FAILURE_FILE
    now = datetime.now(UTC)
    jobs = Activity.of(home.run).sites if running else {}
    return Deployment(
        address=str(home.connection),
        run=str(home.run),
        running=running,
        fault=fault.read_text(encoding="utf-8") if fault.exists() else None,
        busy={
            name: Busy(job, (now - since).total_seconds()) for name, (job, since) in jobs.items()
        },
        containers=container_states,
        without_key=[site.name for site in state.scenario.sites if site.name not in state.keys],
        waiting_for=[name for name in state.keys if not running or name not in state.online],
        status=status_of(state),
    )


def _running_already(home: CoordinatorFolder) -> UserError:
    return UserError(f"{home.path}: is running already. See `locum deploy status`.")
