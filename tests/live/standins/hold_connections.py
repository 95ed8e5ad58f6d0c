"""A program that leaks connections: `hold_connections.py HOST PORT COUNT FIRST_BYTES_IN_HEX`."""

import socket
import sys
import time
from contextlib import suppress

host, port, count, greeting = sys.argv[1:]
held = []
for _ in range(int(count)):
    with suppress(OSError):
        held.append(socket.create_connection((host, int(port)), timeout=2))
        held[-1].sendall(bytes.fromhex(greeting))
print("holding", flush=True)
time.sleep(86400)
