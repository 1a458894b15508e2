"""Whatever is sent to the gateway, only a node's calls reach what is behind it."""

import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from locum.deploy.certificates import Certificates
from locum.deploy.gateway import NODE_CALLS, Gateway

CALL = b"/v1/fleet/get-run"
PIECES = [
    *(b"/", b"v1", b"fleet", b"control", b"start-run", b"register-node", b"get-run", CALL),
    *(b"..", b"%2e%2e", b"%2f", b"%0a", b"%00", b"%ff", b"?", b"#", b";", b"\\", b"//", b" "),
]
HEADERS = [
    *(b"Host: elsewhere", b"Transfer-Encoding: chunked", b"Content-Length: 99", b"Upgrade: h2c"),
    *(b"X-Original-URL: /v1/control/start-run", b"Expect: 100-continue", b"Name: gro\xdf"),
    *(b"Content-Encoding: gzip", b"Name: a\r\n b", b"Connection: Name", b"Name:\x00"),
]
SMUGGLED = b"0\r\n\r\nPOST /v1/control/start-run HTTP/1.1\r\nHost: a\r\n\r\n"


class Recorder(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.paths.append(self.path)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Yields a way to send bytes to it, and the paths that have reached a stand-in SuperLink."""
    certificates = Certificates(tmp_path_factory.mktemp("certificates"))
    certificates.issue("127.0.0.1")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificates.own, certificates.key)
    behind = ThreadingHTTPServer(("127.0.0.1", 0), Recorder)
    behind.socket, behind.paths = tls.wrap_socket(behind.socket, server_side=True), []
    threading.Thread(target=behind.serve_forever, daemon=True).start()
    gateway, trust = (
        Gateway(certificates),
        ssl.create_default_context(cafile=certificates.authority),
    )
    gateway.superlink_port = behind.server_port

    def send(request):
        """The reply's status, or None if there is none soon."""
        line = socket.create_connection(listener.getsockname(), timeout=5)
        with trust.wrap_socket(line, server_hostname="127.0.0.1") as line, suppress(OSError):
            line.settimeout(0.2 if b"Content-Length: 99" in request or b"chunked" in request else 5)
            line.sendall(request)
            return int(line.recv(100)[9:12] or 0)

    with socket.create_server(("127.0.0.1", 0)) as listener, gateway.serving(listener):
        yield send, behind.paths
    behind.shutdown()


@settings(max_examples=120)
@given(
    st.sampled_from([b"POST", b"POST", b"GET", b"CONNECT", b"post", b"\xff"]),
    st.just(CALL) | st.lists(st.sampled_from(PIECES), max_size=7).map(b"".join),
    st.lists(st.sampled_from(HEADERS), max_size=2),
    st.just(SMUGGLED) | st.binary(max_size=20),
)
@example(b"POST", CALL + b"%0a", [], b"")
@example(b"POST", CALL + b"/", [b"Host: elsewhere"], b"")
@example(b"POST", CALL, [b"Name: gro\xdf"], b"")
def test_no_request_gets_past_it_or_breaks_it(gateway, method, path, headers, body):
    send, paths = gateway
    lines = [method + b" " + path + b" HTTP/1.1", b"Host: a", *headers]
    if not any(b"Length" in header or b"chunked" in header for header in headers):
        lines.append(b"Content-Length: %d" % len(body))
    assert send(b"\r\n".join([*lines, b"", body])) in (None, 0, 100, 200, 400, 403, 503)
    assert send(b"POST " + CALL + b" HTTP/1.1\r\nHost: a\r\n\r\n") == 200
    assert set(paths) <= {f"/v1/fleet/{call}" for call in NODE_CALLS}
