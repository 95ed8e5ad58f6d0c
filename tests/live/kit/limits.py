"""Ways to use up an agent's connections, open files and disk."""

from harness.api import wait
from harness.host import TOOLS, Host
from kit.joining import wait_logged

HTTP_PORT, RPC_PORT = {"nomad": 4646, "consul": 8500}, {"nomad": 4647, "consul": 8300}
HTTP_GREETING = b"GET /v1/status/leader HTTP/1.1\r\nHost: agent\r\n\r\n"
RPC_GREETING = {"nomad": b"\x01", "consul": b"\x00"}  # a server closes a silent connection


def hold(host: Host, address: str, port: int, count: int, greeting: bytes = HTTP_GREETING) -> None:
    """Starts the daemon "leak", which opens connections and keeps them."""
    start = len(host.output("leak"))
    program = f"{TOOLS}/standins/hold_connections.py"
    host.start("leak", "python3", program, address, str(port), str(count), greeting.hex())
    wait_logged(host, "leak", "holding", start)


def connections(host: Host, port: int, source: str) -> int:
    held = host.run("ss", "-Htn", "state", "established", f"sport = :{port} and dst {source}")
    return len(held.stdout.splitlines())


def release(host: Host, agent: Host, port: int, source: str) -> None:
    host.stop("leak")
    wait("the connections are closed", lambda: connections(agent, port, source) < 15)


def limit_open_files(host: Host, program: str, limit: int) -> None:
    pid = host.run("pgrep", "-of", f"^{program} agent").stdout.strip()
    host.run("prlimit", "--pid", pid, f"--nofile={limit}:")


def mount(host: Host, folder: str, options: str) -> None:
    host.run("mkdir", "-p", folder)
    host.run("mount", "-t", "tmpfs", "-o", options, "tmpfs", folder)
