"""Typed requests to sites by name, over any Flower Grid."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, cast

from flwr.app import Error, Message
from flwr.serverapp import Grid

from locum.audit.facts import Traffic
from locum.errors import RunError
from locum.protocol import Failure, Identify, Reply, Request, pack, size_of, unpack

EXPLANATIONS: dict[int, str] = {
    Failure.BAD_DATA: "found {count} problem(s) with its data",
    Failure.OUT_OF_MEMORY: (
        "ran out of memory. Free some, or start a new run with a smaller training.preset, "
        "training.batch_size or plan.patch"
    ),
    Failure.DISK_FULL: "has a full disk. Free some space",
    Failure.INTERNAL: "failed unexpectedly",
}


class SiteFailure(RunError):
    def __init__(self, site: str, error: Error) -> None:
        cause = EXPLANATIONS.get(error.code, f"did not answer (Flower error {error.code})")
        super().__init__(f"Site '{site}' {cause.format(count=error.reason)}.")
        self.site = site


@dataclass(frozen=True)
class Answer(Generic[Reply]):
    body: Reply
    payload: bytes | None
    traffic: Traffic


class Link:
    def __init__(self, grid: Grid) -> None:
        self._grid = grid

    def ask(
        self, site: str, request: Request[Reply], payload: bytes | None = None
    ) -> Answer[Reply]:
        return self.ask_each({site: request}, payload)[site]

    def ask_each(
        self, requests: Mapping[str, Request[Reply]], payload: bytes | None = None
    ) -> dict[str, Answer[Reply]]:
        """All are sent at once, so that a runtime can let the sites work side by side."""
        return self._exchange(requests, self._nodes, payload)

    @cached_property
    def _nodes(self) -> dict[str, int]:
        """Node ids say nothing about who a node is, so each is asked."""
        nodes = {f"node {node}": node for node in self._grid.get_node_ids()}
        answers = self._exchange(dict.fromkeys(nodes, Identify()), nodes, None)
        return {answer.body.site: nodes[name] for name, answer in answers.items()}

    def _exchange(
        self,
        requests: Mapping[str, Request[Reply]],
        nodes: Mapping[str, int],
        payload: bytes | None,
    ) -> dict[str, Answer[Reply]]:
        messages = {
            site: Message(pack(request, payload), nodes[site], request.message_type)
            for site, request in requests.items()
        }
        replies = {
            reply.metadata.src_node_id: reply
            for reply in self._grid.send_and_receive(messages.values())
        }
        answers = {}
        for site, request in requests.items():
            reply = replies[nodes[site]]
            if reply.has_error():
                raise SiteFailure(site, reply.error)
            traffic = Traffic(
                site=site,
                message=request.message_type,
                bytes_to_site=size_of(messages[site].content),
                bytes_from_site=size_of(reply.content),
            )
            body, returned = unpack(request.reply, reply.content)
            answers[site] = Answer(cast(Reply, body), returned, traffic)
        return answers
