"""A site's Flower node, which runs only the Locum that is installed here.

Flower's own SuperNode installs and runs whatever app the coordinator sends, and opens a port for
it. This node uses the same connection, but opens no port, and takes nothing from an app but the
answer to whether it is Locum's.

The node ends at any fault of the connection, since only a restart makes the coordinator send a
message again.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import forkserver
from pathlib import Path
from typing import NamedTuple

from flwr.app import Context, Error, Message, RecordDict
from flwr.common.constant import ErrorCode
from flwr.proto.message_pb2 import ObjectTree
from flwr.supercore.fab import Fab
from flwr.supercore.inflatable.inflatable_object import get_all_nested_objects, get_object_tree
from flwr.supercore.inflatable.inflatable_utils import (
    pull_and_inflate_object_from_tree,
    push_objects,
)
from flwr.supercore.run import Run, RunNotRunningException
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_connection import http_request_response

from locum import protocol
from locum.clients.app import app
from locum.clients.folder import SiteFolder
from locum.deploy.certificates import read_site_key
from locum.deploy.folders import Kit
from locum.deploy.shim import is_shim
from locum.support.errors import printable
from locum.support.progress import say

SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 1.0

# Each request gets a process, which returns its memory, forked from one that has loaded PyTorch.
WORKERS = multiprocessing.get_context("forkserver")
WORKERS.set_forkserver_preload(["locum.deploy.node", "locum.clients.client"])


class Fleet(NamedTuple):
    """The calls of Flower's Fleet API, in the order in which its connection yields them."""

    node: int
    receive: Callable[[], tuple[Message, ObjectTree] | None]
    send: Callable[[Message, ObjectTree, float], tuple[set[str], str]]
    get_run: Callable[[int], Run]
    get_app: Callable[[str, int], Fab]
    pull_object: Callable[[int, str], bytes]
    push_object: Callable[[int, str, str, bytes], None]
    confirm: Callable[[int, str], None]


class Node:
    def __init__(self, fleet: Fleet, folder: SiteFolder, device: str) -> None:
        self._fleet, self._folder = fleet, folder
        self._settings = {protocol.SITE_FOLDER: str(folder.path), protocol.DEVICE: device}
        self._is_locum: dict[int, bool] = {}

    def serve(self) -> None:
        """Answer requests one at a time, and poll less often while there are none."""
        pause = SHORTEST_PAUSE
        while True:
            with suppress(RunNotRunningException):
                if received := self._fleet.receive():
                    self._answer(*received)
                    pause = SHORTEST_PAUSE
            pause = min(1.1 * pause, LONGEST_PAUSE)
            time.sleep(pause)

    def _answer(self, envelope: Message, parts: ObjectTree) -> None:
        fleet = self._fleet
        run = envelope.metadata.run_id
        began = time.monotonic()
        _identify(run, fleet.node)
        if self._runs_locum(run):
            pull, confirm = partial(fleet.pull_object, run), partial(fleet.confirm, run)
            request = pull_and_inflate_object_from_tree(parts, pull, confirm, return_type=Message)
            _set_id(request, parts.object_id)
            reply = self._in_a_worker(request)
        else:
            refusal = Error(ErrorCode.INVALID_FAB, "This site runs only its own Locum.")
            reply = Message(refusal, reply_to=envelope)
        _set_id(reply, reply.object_id)
        wanted, session = fleet.send(reply, get_object_tree(reply), time.monotonic() - began)
        push = partial(fleet.push_object, run, session)
        push_objects(get_all_nested_objects(reply), push, object_ids_to_push=wanted)

    def _runs_locum(self, run: int) -> bool:
        if run not in self._is_locum:
            about = self._fleet.get_run(run)
            self._is_locum[run] = is_shim(self._fleet.get_app(about.fab_hash, run).content)
            if not self._is_locum[run]:
                self._report(
                    f"Refused the Flower app '{about.fab_id[:100]}' ({about.fab_hash[:64]}), which "
                    "is not Locum's. None of it was run."
                )
        return self._is_locum[run]

    def _in_a_worker(self, request: Message) -> Message:
        # The coordinator's settings for the run are left out, since they could name a path.
        context = Context(
            request.metadata.run_id, self._fleet.node, {**self._settings}, RecordDict(), {}
        )
        workers = ProcessPoolExecutor(1, WORKERS)
        try:
            return workers.submit(_handle, request, context).result()
        except BrokenExecutor:
            self._report("A request's process was killed, perhaps for lack of memory.")
            return Message(Error(ErrorCode.CLIENT_APP_CRASHED, "1"), reply_to=request)
        except Exception as error:  # The app has no handler for it.
            self._report(f"Refused a request that Locum does not know: {str(error)[:200]}")
            return Message(Error(protocol.Failure.REFUSED.value, "1"), reply_to=request)
        finally:
            workers.shutdown(wait=False)

    def _report(self, text: str) -> None:
        self._folder.note(printable(text))
        say(text)


def _handle(request: Message, context: Context) -> Message:
    _identify(context.run_id, context.node_id)
    return app(request, context)


def _identify(run: int, node: int) -> None:
    """Set the ids without which Flower creates no message."""
    TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, run, node


def _set_id(message: Message, object_id: str) -> None:
    """Set a message's id, which Flower sends separately and offers no setter for."""
    vars(message.metadata)["_message_id"] = object_id


def _end(error: BaseException | None) -> None:
    """Exit at once, since Flower's other threads would keep a disconnected process alive."""
    traceback.print_exception(error)
    os._exit(1)


def main(kit: Kit, device: str) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Flower sends it when refused.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.excepthook = lambda failure: _end(failure.exc_value)
    forkserver.ensure_running()
    key = read_site_key(kit.key)
    authority = kit.certificates.authority.read_bytes()
    keys = key, key.public_key()
    with http_request_response(str(kit.connection), False, authority, keys) as calls:
        Node(Fleet(*calls), SiteFolder(kit.state), device).serve()


if __name__ == "__main__":
    try:
        main(Kit(Path(sys.argv[1])), device=sys.argv[2])
    except BaseException as error:
        _end(error)
    os._exit(1)
