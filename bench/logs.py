#!/usr/bin/env python3
"""Measures `nclu doctor` on a job with many crashed allocations, and with huge logs.

It needs what the live tests need. See docs/performance.md.
"""

import argparse
import statistics
import sys
from pathlib import Path

from cluster import load, print_table, time_and_memory  # also puts the live tests on the path

from harness import programs
from harness.api import wait
from harness.cluster import INSIDE, Cluster, run_isolated
from harness.host import Host
from kit.agents import single
from kit.hcl import block
from kit.jobs import NEVER_RESTART, job, shell

ERROR = "ModuleNotFoundError: No module named 'flask'"
DOCTOR = ["sh", "-c", "nclu doctor --no-consul --format json | grep -q task-program-unusable"]
ROOMY = block("client", "cpu_total_compute = 1000000", "memory_total_mb = 1000000")
KEEP_ALLOCS = block("client", "gc_max_allocs = 100000", "gc_disk_usage_threshold = 100")
STAY_FAILED = NEVER_RESTART + block("reschedule", "attempts = 0", "unlimited = false")
SMALL = block("ephemeral_disk", "size = 11")
TASK = shell(f'echo "{ERROR}" >&2; exit 1') + block("logs", "max_files = 1")
MAX_GROWTH_MB = 20


def crash(host: Host, count: int) -> None:
    """Scales the job, and waits until that many allocations have failed."""
    group = STAY_FAILED + SMALL
    host.submit("api", job("api", count=count, group=group, update="max_parallel = 0", task=TASK))
    wait(
        f"{count} allocations have failed", lambda: len(host.allocs("api", "failed")) >= count, 900
    )


def grow_logs(host: Host, megabytes: int) -> None:
    """The files are sparse, so that they take no room."""
    for log in host.path("/run/nomad/alloc").glob("*/alloc/logs/main.stderr.0"):
        with log.open("r+b") as file:
            file.seek(megabytes * 10**6)
            file.write(f"\n{ERROR}\n".encode())


def measure(host: Host, runs: int) -> tuple[float, float, int]:
    requests, _ = load(host, DOCTOR)
    seconds, megabytes = zip(*(time_and_memory(host, DOCTOR) for _ in range(runs)), strict=True)
    return statistics.median(seconds), max(megabytes), requests


def play(options: argparse.Namespace) -> int:
    cluster = Cluster(options.nclu, programs.agents(programs.NOMAD_LATEST))
    host = single(cluster, ROOMY + KEEP_ALLOCS)
    crash(host, 1)
    one = measure(host, options.runs)
    crash(host, options.allocs)
    many = measure(host, options.runs)
    grow_logs(host, options.megabytes)
    large = measure(host, options.runs)

    count, size = str(options.allocs), f"{options.megabytes:,} MB"
    rows = [("1", "1 line", one), (count, "1 line", many), (count, size, large)]
    print_table(
        ["Failing allocations", "Each log", "Median time", "Peak memory", "Requests"],
        [[allocs, log, f"{f[0]:.2f} s", f"{f[1]:.0f} MB", str(f[2])] for allocs, log, f in rows],
    )
    return int(max(many[2], large[2]) > one[2] or large[1] > many[1] + MAX_GROWTH_MB)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(INSIDE, help=argparse.SUPPRESS)
    parser.add_argument("--nclu", type=Path, help="the program (default: a release build)")
    parser.add_argument("--runs", type=int, default=5, help="for each row (default: 5)")
    parser.add_argument("--allocs", type=int, default=200, help="that fail (default: 200)")
    parser.add_argument("--megabytes", type=int, default=1000, help="of each log (default: 1000)")
    options = parser.parse_args()
    programs.install_tools()
    if options.inside:
        return play(options)
    nclu = options.nclu or programs.nclu("release")
    programs.agents(programs.NOMAD_LATEST)  # the namespaces have no network access
    return run_isolated("logs", *sys.argv[1:], f"--nclu={nclu}")


if __name__ == "__main__":
    sys.exit(main())
