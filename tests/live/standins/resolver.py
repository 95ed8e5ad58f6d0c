"""A DNS server that listens on the given address, and gives that address for every name."""

import socket
import sys

IPV4_QUESTION = b"\x00\x01\x00\x01"


def answer(query: bytes, address: str) -> bytes:
    question = query[12 : query.index(0, 12) + 5]
    is_ipv4 = question.endswith(IPV4_QUESTION)
    head = query[:2] + b"\x81\x80\x00\x01\x00" + bytes([is_ipv4]) + bytes(4)
    record = b"\xc0\x0c" + IPV4_QUESTION + bytes(5) + b"\x04" + socket.inet_aton(address)
    return head + question + (record if is_ipv4 else b"")


def main(address: str) -> None:
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((address, 53))
    while True:
        query, caller = server.recvfrom(512)
        server.sendto(answer(query, address), caller)


if __name__ == "__main__":
    main(sys.argv[1])
