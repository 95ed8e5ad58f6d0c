"""Breaks a reference cluster in ways that nobody chose, and scores what nclu says."""

import argparse
import shutil
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import cgroups, programs
from harness.cli import SKIPPED
from harness.cluster import INSIDE, Cluster, run_isolated
from harness.host import TOOLS, sh
from kit.vault import CONDA
from sweep import scores

MOST_FAILED_STARTS = 3
USAGE = 2


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(INSIDE, action="store_true", help=argparse.SUPPRESS)
    parser.add_argument("out", type=Path, help="a folder for the results; a later run adds to it")
    parser.add_argument("ids", nargs="*", help="play only these faults")
    parser.add_argument("--nclu", type=Path, help="the program to test (default: a debug build)")
    parser.add_argument("--before", type=Path, help="an older nclu, to score on the same faults")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--half", type=int, choices=(1, 2), default=1)
    parser.add_argument("--broken", type=int, default=150, help="stop after so many broke it")
    parser.add_argument("--first", type=int, help="play only so many faults of the half")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="clusters to run at once")
    parser.add_argument("--score", action="store_true", help="play nothing; score the results")
    parser.add_argument("--list", action="store_true", help="play nothing; list the half's faults")
    return parser.parse_intermixed_args()


def install() -> list[Path]:
    programs.install_packages(programs.CONTAINER_PACKAGES | {"nginx-light": "nginx"})
    vault = [programs.from_conda(name, version) for name, version in CONDA]
    return [*programs.agents(programs.NOMAD_LATEST), *vault]


def play_inside(options: argparse.Namespace) -> int:
    # These need the Python packages that `install_tools` provides.
    from sweep.cluster import Reference
    from sweep.faults import all_faults, half
    from sweep.play import play

    faults = half(options.seed, options.half)[: options.first]
    if options.ids:
        faults = [fault for fault in all_faults(options.seed) if fault.id in options.ids]
    cluster = Cluster(options.nclu, install(), containers=True)
    scored = ["nclu"]
    if options.before:
        scored.append(Path(shutil.copy(options.before, TOOLS / "bin/before")).name)
    # A misspelled path must not reach the machine's own folders.
    out = options.out.resolve()
    sh("mount", "--bind", out, out)
    sh("mount", "-o", "remount,bind,ro", "/")
    try:
        return play(Reference(cluster), faults, scored, out, options.broken, bool(options.ids))
    except Exception:
        print(cluster.log_tails(), traceback.format_exc(), sep="\n", file=sys.stderr)
        return 1


def keep_a_cluster_playing(number: int, nclu: Path) -> bool:
    from sweep.play import NEEDS_NEW_CLUSTER

    time.sleep(8 * number)  # starting takes the most CPU
    failed = 0
    while code := run_isolated("--nclu", str(nclu), *sys.argv[1:], containers=True):
        failed = 0 if code == NEEDS_NEW_CLUSTER else failed + 1
        if failed == MOST_FAILED_STARTS:
            return False
        print(f"cluster {number + 1} starts again", file=sys.stderr, flush=True)
    return True


def print_scores(out: Path) -> bool:
    """Returns whether some fault broke the cluster, and nclu missed none."""
    results = scores.load(out)
    if not results:
        print(f"{out} has no results", file=sys.stderr)
    missed = [(it, miss) for it in results for miss in scores.misses(it, "nclu")]
    for result, miss in missed:
        print(f"{result['id']} {miss:10} {result['title']}")
    for program in sorted({name for it in results for name in it.get("reports", [])}):
        print(f"\n{scores.table(results, program)}")
    is_any_broken = any(scores.outcome(it) == "broken" for it in results)
    return is_any_broken and not missed


def main() -> int:
    options = parse()
    if options.score:
        return 0 if print_scores(options.out) else 1
    programs.install_tools()
    if options.inside:
        return play_inside(options)
    from sweep.faults import all_faults, half

    if options.list:
        for fault in half(options.seed, options.half):
            print(fault.id, fault.title)
        return 0
    if unknown := set(options.ids) - {fault.id for fault in all_faults(options.seed)}:
        print(f"no fault has the ID {', '.join(sorted(unknown))}; see --list", file=sys.stderr)
        return USAGE
    if not cgroups.available():
        print("the sweep is skipped: it runs containers, for which it needs cgroups version 1")
        return SKIPPED
    install()
    (options.out / "snapshots").mkdir(parents=True, exist_ok=True)
    nclu = options.nclu or programs.nclu("dev")
    with ThreadPoolExecutor(options.jobs) as pool:
        played = list(pool.map(lambda it: keep_a_cluster_playing(it, nclu), range(options.jobs)))
    return 0 if print_scores(options.out) and all(played) else 1
