"""Keep the coordinator and a site's node running, by starting again whatever ends."""

import socket
import sys
import time
from pathlib import Path

from locum import protocol
from locum.audit.ledger import COORDINATOR_LOCK, Ledger
from locum.deploy.folders import CoordinatorFolder, Kit
from locum.deploy.gateway import Gateway
from locum.deploy.process_tree import process_tree
from locum.deploy.superlink import SuperLink, flower_environment, superlink
from locum.support.errors import RunError, UserError
from locum.support.files import is_locked
from locum.support.progress import LOG_VARIABLE, say
from locum.views.mlflow.follower import following

SECONDS_BEFORE_A_RESTART = 5


def keep_coordinating(home: CoordinatorFolder, interface: str) -> None:
    """Run the coordinator until interrupted, restarting it whenever it ends.

    Flower cannot resume a run, so each start is a new Flower run on the same ledger.
    """
    port = home.connection.port
    gateway = Gateway(home.certificates)
    try:
        listener = socket.create_server((interface, port))
    except OSError as error:
        raise UserError(f"Port {port} cannot be opened ({error.strerror}). Free it.") from None
    ledger = Ledger.open(home.run)
    environment = {LOG_VARIABLE: str(home.log)}
    with listener, gateway.serving(listener), following(home.run):
        while True:
            try:
                with superlink(
                    log=home.flower_log, certificates=home.certificates, environment=environment
                ) as link:
                    try:
                        _watch(link, gateway, ledger, home.connection.hours_per_request)
                    finally:
                        gateway.superlink_port = None
            except RunError as error:
                say(str(error))
            say(f"The coordinator ended, and starts again. Details are in {home.flower_log}.")
            time.sleep(SECONDS_BEFORE_A_RESTART)


def _watch(link: SuperLink, gateway: Gateway, ledger: Ledger, hours: float) -> None:
    """Start the ServerApp, and keep enrolled keys registered until it or the SuperLink dies."""
    nodes: dict[str, str] = {}

    def enrol() -> None:
        ledger.refresh()
        keys = set(ledger.state.keys.values())
        for key in nodes.keys() - keys:
            link.unregister(nodes.pop(key))
        for key in sorted(keys - nodes.keys()):
            nodes[key] = link.register(key)

    enrol()
    gateway.superlink_port = link.port
    run = link.start_run(
        {protocol.RUN_FOLDER: str(ledger.run), protocol.HOURS_PER_REQUEST: str(hours)}
    )
    has_started = False
    while link.process.poll() is None:
        if is_locked(ledger.run / COORDINATOR_LOCK):
            has_started = True
        # Flower takes a minute to notice that a ServerApp was killed.
        elif has_started or link.has_ended(run):
            link.copy_log(run)
            return
        enrol()
        time.sleep(2)


def keep_connecting(kit: Kit, device: str, progress: Path) -> None:
    """Run a site's node until interrupted, restarting it when it ends. The node only dials out."""
    log = kit.state / "flower.log"
    home = kit.state / "flower"
    environment = flower_environment(home, **{LOG_VARIABLE: str(progress)})
    command = [sys.executable, "-P", "-m", "locum.deploy.node", kit.path, device]
    while True:
        with process_tree(command, log=log, environment=environment) as node:
            node.wait()
        say(
            "The connection ended or was refused, and is tried again. If that lasts over two "
            f"minutes, ask the coordinator whether this key is enrolled. Details are in {log}."
        )
        time.sleep(SECONDS_BEFORE_A_RESTART)
