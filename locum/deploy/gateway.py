"""The gateway, which is all that sites can reach. It forwards a node's calls, and nothing else.

A SuperLink serves its Control API on the same port as its Fleet API, with no login, and whoever
reaches that can run code on the coordinator.
"""

import socket
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from locum.deploy.certificates import Certificates
from locum.support.ports import LOOPBACK

# Without register-node and unregister-node, since only the coordinator enrols.
NODE_CALLS = (
    "activate-node",
    "deactivate-node",
    "send-node-heartbeat",
    "get-run",
    "get-fab",
    "pull-messages",
    "push-messages",
    "pull-object",
    "push-object",
    "confirm-message-received",
)
# Flower sends arrays in pieces of 5 MB.
MOST_BYTES = 16 << 20
HOP_HEADERS = {"host", "connection", "content-length", "content-encoding", "transfer-encoding"}


class Gateway:
    def __init__(self, certificates: Certificates) -> None:
        self._certificates = certificates
        self.superlink_port: int | None = None
        """While it is None, sites are told to try again."""
        trust = ssl.create_default_context(cafile=certificates.authority)
        self._client = httpx.AsyncClient(verify=trust, trust_env=False, timeout=120)

    @contextmanager
    def serving(self, listener: socket.socket) -> Iterator[None]:
        routes = [Route("/v1/fleet/{call}", self._forward, methods=["POST"])]
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys((404, 405), _forbidden))
        app.router.redirect_slashes = False
        server = uvicorn.Server(
            uvicorn.Config(
                app,
                ssl_certfile=self._certificates.own,
                ssl_keyfile=self._certificates.key,
                log_level="error",
                server_header=False,
                ws="none",
                timeout_graceful_shutdown=2,
            )
        )
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()

    async def _forward(self, request: Request) -> Response:
        call = request.path_params["call"]
        if call not in NODE_CALLS:
            return Response(status_code=403)
        if not self.superlink_port:
            return Response(status_code=503)
        body = bytearray()
        try:
            async for piece in request.stream():
                body += piece
                if len(body) > MOST_BYTES:
                    return Response(status_code=413)
            reply = await self._client.post(
                f"https://{LOOPBACK}:{self.superlink_port}/v1/fleet/{call}",
                content=bytes(body),
                headers=_passed_on(request.headers),
            )
        except (httpx.TransportError, ClientDisconnect):
            return Response(status_code=503)
        return Response(reply.content, reply.status_code, _passed_on(reply.headers))


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers to forward. Flower's own are all ASCII, so any others are dropped."""
    return {
        key: value
        for key, value in headers.items()
        if key.lower() not in HOP_HEADERS and value.isascii()
    }


def _forbidden(request: Request, error: Exception) -> Response:
    return Response(status_code=403)
