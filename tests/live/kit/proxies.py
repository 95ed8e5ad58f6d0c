"""Tunnels and proxies between an operator and an agent. Proxies use the bridge's address."""

import base64
import select
import socket
import socketserver
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

from harness.host import GATEWAY, Host

Address = tuple[str, int]


def forward(host: Host, listener: str, target: str) -> None:
    """Forwards a port or socket of the host, as `ssh -L` does. `listener` is in socat's syntax."""
    host.start(f"forward-{target}", "socat", f"{listener},fork", f"tcp:{target}")


def serve(handle: Callable[[socket.socket], None]) -> str:
    """Handles each connection on a thread of its own, and returns HOST:PORT."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with suppress(OSError):
                handle(self.request)

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 128

    server = Server((GATEWAY, 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"{GATEWAY}:{server.server_address[1]}"


def relay(
    client: socket.socket, target: Address, sent: Callable[[bytes], None] = lambda _: None
) -> None:
    """Copies both ways until one side closes, and calls `sent` with the client's data."""
    with socket.create_connection(target) as agent:
        while True:
            for source in select.select([client, agent], [], [])[0]:
                if not (data := source.recv(1 << 20)):
                    return
                if source is client:
                    sent(data)
                (agent if source is client else client).sendall(data)


def _peek_head(client: socket.socket) -> bytes:
    while (data := client.recv(65536, socket.MSG_PEEK)) and b"\r\n\r\n" not in data:
        pass
    return data


def http_proxy() -> str:
    """An HTTP proxy that supports CONNECT."""

    def handle(client: socket.socket) -> None:
        head = client.recv(len(_peek_head(client)))
        host, port = head.split()[1].decode().split(":")
        client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        relay(client, (host, int(port)))

    return serve(handle)


def socks_proxy() -> str:
    """A SOCKS 5 proxy for IPv4 addresses, as `ssh -D` makes."""

    def handle(client: socket.socket) -> None:
        _, methods = client.recv(2, socket.MSG_WAITALL)
        client.recv(methods, socket.MSG_WAITALL)
        client.sendall(b"\5\0")
        ip, port = struct.unpack(">4x4sH", client.recv(10, socket.MSG_WAITALL))
        client.sendall(b"\5\0\0\1" + bytes(6))
        relay(client, (socket.inet_ntoa(ip), port))

    return serve(handle)


def basic_auth_gate(target: Address, credentials: str) -> str:
    """A reverse proxy that requires USER:PASSWORD in the first request of each connection."""

    def handle(client: socket.socket) -> None:
        head = _peek_head(client)
        if b"Basic " + base64.b64encode(credentials.encode()) in head:
            relay(client, target)
        else:
            client.recv(len(head))
            client.sendall(
                b"HTTP/1.1 401 Unauthorized\r\nWWW-Authenticate: Basic\r\n"
                b"Connection: close\r\nContent-Length: 0\r\n\r\n"
            )

    return serve(handle)
