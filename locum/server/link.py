"""Typed requests to sites by name, over any Flower Grid."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from flwr.app import Error, Message
from flwr.serverapp import Grid

from locum import __version__
from locum.audit.facts import Traffic
from locum.protocol import Failure, Identify, Reply, Request, pack, size_of, unpack, version_of
from locum.support.errors import RunError
from locum.support.progress import duration

EXPLANATIONS: dict[int, str] = {
    Failure.BAD_DATA: "found {count} problem(s) with its data",
    Failure.OUT_OF_MEMORY: (
        "ran out of memory. Free some, or start a new run with a smaller training.preset, "
        "training.batch_size or plan.patch"
    ),
    Failure.DISK_FULL: "has a full disk. Free some space",
    Failure.INTERNAL: "failed unexpectedly",
    Failure.OTHER_VERSION: f"runs another version of Locum than {__version__}",
    Failure.REFUSED: "refused the request. Its own log says why",
}
ATTEMPTS = 3
SECONDS_FOR_BRIEF = 900
MOST_BODY_BYTES = 1 << 20
SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 1.0
# Flower's own 12 hours are too few for the paper's schedule.
SECONDS_TO_LIVE = 14 * 24 * 3600


class SiteFailure(RunError):
    def __init__(self, site: str, cause: str) -> None:
        super().__init__(f"Site '{site}' {cause}.")
        self.site, self.cause = site, cause


@dataclass(frozen=True)
class Answer(Generic[Reply]):
    body: Reply
    payload: bytes | None
    traffic: Traffic


class Node(NamedTuple):
    id: int
    session: str = ""
    """A value that changes when the node restarts."""


Roster = Callable[[], Mapping[str, Node]]
"""A function that returns the sites that are connected now."""


def ask_names(grid: Grid, count: int) -> Roster:
    """Asks each node for its site's name, since in a simulation its id does not tell."""
    while len(ids := list(grid.get_node_ids())) < count:
        time.sleep(SHORTEST_PAUSE)
    nodes = {f"node {node_id}": Node(node_id) for node_id in ids}
    answers = Link(grid, lambda: nodes).ask_each(dict.fromkeys(nodes, Identify()))
    named = {answer.body.site: nodes[name] for name, answer in answers.items()}
    return lambda: named


class Link:
    def __init__(self, grid: Grid, roster: Roster, *, patience: float = math.inf) -> None:
        """`patience` limits a wait in seconds, since a stuck node's heartbeat still goes on."""
        self._grid, self.roster, self._patience = grid, roster, patience
        self.busy: dict[str, str] = {}
        """The sites that have yet to reply, and what each is doing."""
        self.while_waiting: Callable[[Collection[str]], None] = lambda busy: None

    def ask(
        self, site: str, request: Request[Reply], payload: bytes | None = None
    ) -> Answer[Reply]:
        return self.ask_each({site: request}, {site: payload})[site]

    def ask_each(
        self, requests: Mapping[str, Request[Reply]], payloads: Mapping[str, bytes | None] = {}
    ) -> dict[str, Answer[Reply]]:
        """Sends all requests at once, so that a runtime can let the sites work side by side."""
        self.busy |= {site: request.doing for site, request in requests.items()}
        try:
            return self._exchange(requests, payloads)
        finally:
            self.busy = {site: doing for site, doing in self.busy.items() if site not in requests}

    def _exchange(
        self, requests: Mapping[str, Request[Reply]], payloads: Mapping[str, bytes | None]
    ) -> dict[str, Answer[Reply]]:
        nodes = self.roster()
        pause = SHORTEST_PAUSE
        start = time.monotonic()
        calls = {
            site: _Call(self._grid, site, request, payloads.get(site), nodes)
            for site, request in requests.items()
        }
        answers: dict[str, Answer[Reply]] = {}
        while True:
            unanswered = [site for site in calls if site not in answers]
            for site in unanswered:
                if answer := calls[site].poll(nodes):
                    answers[site] = answer
                    del self.busy[site]
            if len(answers) == len(calls):
                return {site: answers[site] for site in requests}
            late = next(site for site in calls if site not in answers)
            limit = min(self._patience, SECONDS_FOR_BRIEF if requests[late].is_brief else math.inf)
            if time.monotonic() - start > limit:
                raise SiteFailure(late, f"did not answer within {duration(limit)}")
            self.while_waiting(calls.keys())
            pause = min(1.15 * pause, LONGEST_PAUSE)
            time.sleep(pause)
            nodes = self.roster()


class _Call:
    """A request on its way. It is sent again if Flower loses it, or the node starts again."""

    def __init__(
        self,
        grid: Grid,
        site: str,
        request: Request[Any],
        payload: bytes | None,
        nodes: Mapping[str, Node],
    ) -> None:
        self._grid, self._site, self._request, self._payload = grid, site, request, payload
        self._attempts = 0
        self._send(nodes)

    def poll(self, nodes: Mapping[str, Node]) -> Answer[Any] | None:
        reply = next(iter(self._grid.pull_messages([self._id])), None)
        if reply and not reply.has_error():
            return self._answer(reply)
        if reply and reply.error.code in EXPLANATIONS:
            raise SiteFailure(self._site, _explained(reply.error))
        # A node that starts again sends neither a reply nor an error.
        if reply or nodes.get(self._site) != self._node:
            self._send(nodes)
        return None

    def _send(self, nodes: Mapping[str, Node]) -> None:
        self._attempts += 1
        if self._site not in nodes:
            raise SiteFailure(self._site, "is not connected")
        if self._attempts > ATTEMPTS:
            raise SiteFailure(self._site, f"did not answer in {ATTEMPTS} attempts")
        self._node = nodes[self._site]
        content = pack(self._request, self._payload)
        message = Message(content, self._node.id, self._request.message_type, ttl=SECONDS_TO_LIVE)
        self._size = size_of(content)
        if not (sent := next(iter(self._grid.push_messages([message])), None)):
            raise SiteFailure(self._site, "is not connected")
        self._id = sent

    def _answer(self, reply: Message) -> Answer[Any]:
        try:
            if version_of(reply.content) != __version__:
                raise SiteFailure(self._site, EXPLANATIONS[Failure.OTHER_VERSION])
            body, payload = unpack(self._request.reply, reply.content)
        except (ValueError, LookupError, TypeError):
            raise SiteFailure(self._site, "sent a reply that is not valid") from None
        size = size_of(reply.content)
        if size - len(payload or b"") > MOST_BODY_BYTES:
            raise SiteFailure(self._site, "sent a reply that is too large")
        traffic = Traffic(
            site=self._site,
            message=self._request.message_type,
            bytes_to_site=self._size,
            bytes_from_site=size,
        )
        return Answer(body, payload, traffic)


def _explained(error: Error) -> str:
    """Puts a site's error into words. Only a number is taken from the site's own text."""
    reason = error.reason or ""
    count = reason if reason.isdecimal() and len(reason) < 9 else "some"
    return EXPLANATIONS[error.code].format(count=count)
