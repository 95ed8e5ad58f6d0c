"""The RPC protocol between a Nomad client and its server."""

import socket
import struct
from typing import Any

import msgpack

from harness.api import Json

SECOND = 10**9  # Nomad counts in nanoseconds


def go_time(nanoseconds: int) -> bytes:
    """A Unix time in UTC as Go's Time.MarshalBinary writes it, which is how RPC carries times."""
    seconds_before_1970 = 62_135_596_800
    seconds, rest = divmod(nanoseconds, SECOND)
    return struct.pack(">Bqih", 1, seconds + seconds_before_1970, rest, -1)


class Rpc:
    """One connection to a Nomad server's RPC port."""

    def __init__(self, ip: str) -> None:
        self._packer = msgpack.Packer(use_bin_type=False)
        self._replies = msgpack.Unpacker(raw=True)
        self._socket = socket.create_connection((ip, 4647), timeout=120)
        self._socket.sendall(b"\x01")  # plain RPC: no multiplexing, no TLS

    def call(self, method: str, secret: str, body: Json) -> None:
        header = {"ServiceMethod": method, "Seq": 0}
        request = body | {"Region": "global", "AuthToken": secret}
        self._socket.sendall(self._packer.pack(header) + self._packer.pack(request))
        reply_header, _ = self._read(), self._read()
        if error := reply_header[b"Error"]:
            raise OSError(f"{method}: {error.decode()}")

    def _read(self) -> Any:
        while True:
            for value in self._replies:
                return value
            if not (data := self._socket.recv(65536)):
                raise ConnectionError("the server closed the RPC connection")
            self._replies.feed(data)

    def close(self) -> None:
        self._socket.close()
