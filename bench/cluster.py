#!/usr/bin/env python3
"""Times nclu and two reference tools on fleets of simulated nodes, and prints Markdown tables.

It needs what the live tests need, and a quiet machine. See docs/performance.md.
"""

import argparse
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

BENCH = Path(__file__).resolve().parent
sys.path.insert(0, str(BENCH.parent / "tests" / "live"))

from harness import programs
from harness.cluster import INSIDE, Cluster, run_isolated
from harness.host import Host
from kit.proxies import relay, serve

SNAPSHOT = "/run/snapshot.json"
JOB = "app-0000"
NODE = "worker-00000"
DEBUG = "nomad operator debug -duration=1s -interval=1s '-namespace=*'"
DOCTOR, WHY, ONE_JOB, REPLAY = "doctor", "why JOB", "doctor --job JOB", "doctor --from"
CHANGES = "changes JOB"
DRAIN, EACH = "what-if drain NODE", "what-if lose --each"
DOWNLOAD, BUNDLE = "download-all.sh", "nomad operator debug"
BLOCKED, OUTAGE = "doctor, one job blocked", "doctor, nodes down and jobs failing"
WHY_FAILING = "why JOB, failing"


def failing(command: str) -> list[str]:
    return ["sh", "-c", f"{command}; test $? = 1"]


Commands = Mapping[str, Sequence[str]]
WHEN_HEALTHY: Commands = {
    DOCTOR: ["nclu", "doctor"],
    WHY: ["nclu", "why", JOB],
    ONE_JOB: ["nclu", "doctor", "--job", JOB],
    CHANGES: ["nclu", "changes", JOB],
    REPLAY: ["nclu", "doctor", "--from", SNAPSHOT],
    DRAIN: ["nclu", "what-if", "drain", NODE],
    # The only server is a node that the cluster cannot lose.
    EACH: failing("nclu what-if lose --each"),
    DOWNLOAD: [str(BENCH / "download-all.sh")],
    BUNDLE: ["sh", "-c", f"cd $(mktemp -dp /run) && {DEBUG} && rm *"],
}
# A command, its reference, and the largest share of the reference's time that it may take.
TARGETS = [
    (DOCTOR, DOWNLOAD, 0.4),
    (BLOCKED, DOWNLOAD, 0.75),
    (OUTAGE, DOWNLOAD, 1),
    (WHY_FAILING, DOWNLOAD, 0.2),
    (DOCTOR, BUNDLE, 0.5),
    (WHY, DOCTOR, 0.1),
    (ONE_JOB, DOCTOR, 0.1),
    (CHANGES, DOCTOR, 1.0),
    (REPLAY, DOCTOR, 0.25),
    (DRAIN, DOWNLOAD, 1),
    (EACH, DOWNLOAD, 10),
]


@dataclass
class Figures:
    seconds: float
    megabytes: float
    requests: int
    connections: int


Results = dict[int, dict[str, Figures]]


class Meter:
    """A relay in front of one agent. It counts requests, and the peak of open connections."""

    def __init__(self, host: Host, port: int) -> None:
        self.requests = self.connections = self._open = 0
        self._target = (host.ip, port)
        self._lock = threading.Lock()
        self.url = f"http://{serve(self._handle)}"

    def _handle(self, client: socket.socket) -> None:
        self._count(opened=1)
        try:
            relay(client, self._target, lambda sent: self._count(sent.count(b" HTTP/1.1\r\n")))
        finally:
            self._count(opened=-1)

    def _count(self, requests: int = 0, opened: int = 0) -> None:
        with self._lock:
            self.requests += requests
            self._open += opened
            self.connections = max(self.connections, self._open)


def time_and_memory(host: Host, argv: Sequence[str]) -> tuple[float, float]:
    started = time.perf_counter()
    host.run("time", "--format=%M", "--output=/run/peak-kib", *argv)
    seconds = time.perf_counter() - started
    return seconds, int(host.path("/run/peak-kib").read_text()) * 1024 / 1e6


def load(host: Host, argv: Sequence[str]) -> tuple[int, int]:
    """Total requests, and peak connections to one agent. A separate run, as meters slow it."""
    nomad, consul = Meter(host, 4646), Meter(host, 8500)
    host.run("env", f"NOMAD_ADDR={nomad.url}", f"CONSUL_HTTP_ADDR={consul.url}", *argv)
    return nomad.requests + consul.requests, max(nomad.connections, consul.connections)


def states(nclu: Path, size: int) -> Iterator[tuple[Host, str, Commands]]:
    """Builds a fleet and breaks it twice. Yields the server, the state and what to time in it."""
    from kit.simulated.fleet import Fleet  # needs a package that main() installs

    fleet = Fleet(Cluster(nclu, programs.agents(programs.NOMAD_LATEST)), size)
    server = fleet.server
    yield server, "healthy", WHEN_HEALTHY

    fleet.block_job("ledger")
    yield server, "blocked", {BLOCKED: failing("nclu doctor")}
    server.run("nomad", "job", "stop", "-detach", "-purge", "ledger")

    fleet.lose_nodes(size // 5)
    fleet.crash_tasks(fleet.jobs[: len(fleet.jobs) // 20])
    broken = {OUTAGE: failing("nclu doctor"), WHY_FAILING: failing(f"nclu why {JOB}")}
    yield server, "outage", broken


def measure(nclu: Path, size: int, runs: int) -> dict[str, Figures]:
    figures: dict[str, Figures] = {}
    for server, _, commands in states(nclu, size):
        if REPLAY in commands:
            server.run("nclu", "snapshot", SNAPSHOT)
        figures |= take_turns(server, commands, runs)
    return figures


def visit(nclu: Path, size: int, program: str) -> None:
    for server, state, _ in states(nclu, size):
        subprocess.run([*server.enter(), program], env={**server.env, "STATE": state})


def take_turns(server: Host, commands: Commands, runs: int) -> dict[str, Figures]:
    loads = {name: load(server, argv) for name, argv in commands.items()}  # also warms up
    # The commands take turns, so that a slow minute affects all of them equally.
    rounds = [
        {name: time_and_memory(server, argv) for name, argv in commands.items()}
        for _ in range(runs)
    ]
    return {
        name: Figures(
            statistics.median(each[name][0] for each in rounds),
            max(each[name][1] for each in rounds),
            *loads[name],
        )
        for name in commands
    }


def print_table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (head, ["---"] * len(head), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def report(results: Results) -> None:
    print_table(
        ["Nodes", "Command", "Median time", "Peak memory", "Requests", "Connections"],
        [
            [f"{size:,}", f"`{name}`", f"{f.seconds:.2f} s", f"{f.megabytes:.0f} MB"]
            + [f"{f.requests:,}", str(f.connections)]
            for size, figures in results.items()
            for name, f in figures.items()
        ],
    )
    print_table(
        ["Time of", "As a share of", "Aim", *(f"{size:,} nodes" for size in results)],
        [
            [f"`{name}`", f"`{yardstick}`", str(aim)]
            + [f"{f[name].seconds / f[yardstick].seconds:.2f}" for f in results.values()]
            for name, yardstick, aim in TARGETS
        ],
    )
    small, large = min(results), max(results)
    if small < large:
        growth = results[large][DOCTOR].seconds / results[small][DOCTOR].seconds
        print(f"With {large / small:g} times the nodes, `doctor` takes {growth:.1f} times as long.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(INSIDE, type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--nclu", type=Path, help="the program (default: a release build)")
    parser.add_argument("--runs", type=int, default=5, help="of each command (default: 5)")
    parser.add_argument(
        "--exec", metavar="PROGRAM", help="run this on the server in each $STATE, and time nothing"
    )
    parser.add_argument("sizes", type=int, nargs="*", default=[500, 5000], help="in nodes")
    options = parser.parse_args()
    programs.install_tools()
    if options.inside and options.exec:
        visit(options.nclu, options.sizes[0], options.exec)
        return
    if options.inside:
        figures = measure(options.nclu, options.sizes[0], options.runs)
        options.inside.write_text(json.dumps(figures, default=asdict))
        return

    nclu = options.nclu or programs.nclu("release")
    programs.agents(programs.NOMAD_LATEST)  # the namespaces have no network access
    if options.exec:
        arguments = [os.devnull, f"--nclu={nclu}", f"--exec={options.exec}"]
        sys.exit(max(run_isolated(*arguments, str(size)) for size in options.sizes))
    results: Results = {}
    for size in options.sizes:
        with tempfile.NamedTemporaryFile() as file:
            if run_isolated(file.name, f"--nclu={nclu}", f"--runs={options.runs}", str(size)):
                sys.exit(f"could not measure {size} nodes")
            results[size] = {name: Figures(**found) for name, found in json.load(file).items()}
    report(results)


if __name__ == "__main__":
    main()
