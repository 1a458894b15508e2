"""A Flower Grid in this process. Both sides only ever see a message's serialised form."""

from collections.abc import Iterable, Mapping
from itertools import count

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.message_pb2 import Message as WireMessage
from flwr.serverapp import Grid, ServerApp
from flwr.supercore.run import Run
from flwr.supercore.task_identity import TaskIdentity

from locum.protocol import PARTITION

RUN_ID = 1
SERVER_NODE = 1


class LocalGrid(Grid):
    def __init__(self, client: ClientApp, nodes: Mapping[int, Context]) -> None:
        self._client = client
        self._nodes = nodes
        self._run = Run.create_empty(RUN_ID)
        self._ids = map(str, count())
        self._replies: dict[str, Message] = {}

    def set_run(self, run: Run) -> None:
        self._run = run

    @property
    def run(self) -> Run:
        return self._run

    def create_message(
        self,
        content: RecordDict,
        message_type: str,
        dst_node_id: int,
        group_id: str,
        ttl: float | None = None,
    ) -> Message:
        return Message(content, dst_node_id, message_type, ttl=ttl, group_id=group_id)

    def get_node_ids(self) -> Iterable[int]:
        return list(self._nodes)

    def push_messages(self, messages: Iterable[Message]) -> Iterable[str]:
        ids = []
        for message in messages:
            ids.append(next(self._ids))
            context = self._nodes[message.metadata.dst_node_id]
            self._replies[ids[-1]] = _sent(self._client(_sent(message), context))
        return ids

    def pull_messages(self, message_ids: Iterable[str]) -> Iterable[Message]:
        return [self._replies.pop(key) for key in message_ids if key in self._replies]

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> Iterable[Message]:
        return self.pull_messages(self.push_messages(messages))


def run_locally(
    server: ServerApp, client: ClientApp, sites: int, settings: Mapping[str, str]
) -> None:
    """Run both apps in this process. Nodes get the settings that Flower's simulation gives them."""
    # Flower's own runtimes set these, and no message can be made without them.
    TaskIdentity.task_id, TaskIdentity.run_id, TaskIdentity.node_id = 1, RUN_ID, SERVER_NODE
    nodes = {
        node: Context(RUN_ID, node, {PARTITION: index}, RecordDict(), dict(settings))
        for index, node in enumerate(range(SERVER_NODE + 1, SERVER_NODE + 1 + sites))
    }
    server(LocalGrid(client, nodes), Context(RUN_ID, SERVER_NODE, {}, RecordDict(), dict(settings)))


def _sent(message: Message) -> Message:
    return message_from_proto(WireMessage.FromString(message_to_proto(message).SerializeToString()))
