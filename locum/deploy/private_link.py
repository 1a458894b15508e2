"""Flower's SuperLink, made to answer only the process that started it and its descendants.

The SuperLink's Control API has no login, and its Runtime API's tokens show in the list of
processes. Both share a port on loopback, which every login on the machine can reach.
"""

import asyncio
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, ClassVar

import psutil
from flwr.superlink.cli.flower_superlink import flower_superlink
from uvicorn.config import HTTP_PROTOCOLS
from uvicorn.protocols.http.h11_impl import H11Protocol


class FamilyOnly(H11Protocol):
    """An HTTP protocol that drops connections from any process but `owner` and its descendants."""

    owner: ClassVar[psutil.Process]

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        ends = transport.get_extra_info("peername"), transport.get_extra_info("sockname")
        self._is_family = any(ends in _connections(process) for process in _family(self.owner))
        if not self._is_family:
            transport.abort()

    def data_received(self, data: bytes) -> None:
        if self._is_family:  # TLS may have decrypted a request already.
            super().data_received(data)


def _family(owner: psutil.Process) -> Iterator[psutil.Process]:
    yield owner  # First, since it passes on the sites' calls.
    with suppress(psutil.Error):
        yield from reversed(owner.children(recursive=True))


def _connections(process: psutil.Process) -> list[tuple[Any, Any]]:
    try:
        return [(held.laddr, held.raddr) for held in process.net_connections("tcp4")]
    except psutil.Error:
        return []


if __name__ == "__main__":
    FamilyOnly.owner = psutil.Process(int(sys.argv.pop(1)))
    HTTP_PROTOCOLS["auto"] = FamilyOnly  # type: ignore[assignment]
    flower_superlink()
