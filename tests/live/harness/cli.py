"""Breaks real Nomad and Consul clusters on purpose, fixes them, and checks what nclu reports."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import programs, scenario
from harness.cluster import INSIDE, run_isolated
from harness.player import UNPLAYABLE, play
from harness.scenario import Scenario

SKIPPED = 77  # this machine cannot play the scenario


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, epilog="With no verb: check them all.")
    parser.add_argument(INSIDE, help=argparse.SUPPRESS)
    parser.add_argument("--nclu", type=Path, help="the program to test (default: a debug build)")
    parser.add_argument("-j", "--jobs", type=int, default=1, help="scenarios to play at once")
    verbs = parser.add_subparsers(dest="verb")
    which = f"NAME or FILE.py, with @VERSION or @{programs.ON_PATH} for another Nomad"

    verbs.add_parser("list", help="name the scenarios")
    check = verbs.add_parser("check", help="hold nclu's reports against the scenarios")
    check.add_argument("--keep", type=Path, help="a folder for snapshots of the stages that fail")
    check.add_argument("scenarios", nargs="*", help=f"{which} (default: all)")
    record = verbs.add_parser("record", help="save a snapshot of each stage as a fixture")
    record.add_argument("--stage", type=int, help="of this stage only")
    record.add_argument("scenarios", nargs="*", help=f"{which} (default: the fixtures that exist)")
    run = verbs.add_parser("exec", help="run a command as the operator at each stage")
    run.add_argument("--stage", type=int, help="at this stage only")
    run.add_argument("scenarios", nargs=1, metavar="scenario", help=which)
    run.add_argument("command", nargs="+", help="after --, such as: nclu doctor")
    parser.set_defaults(verb="check", scenarios=[], stage=None, keep=None)
    return parser.parse_args()


def chosen(options: argparse.Namespace) -> list[Scenario]:
    if options.scenarios:
        return [Scenario(spec) for spec in options.scenarios]
    if options.verb == "record":
        recorded = {file.stem.rpartition("-")[0] for file in scenario.FIXTURES.glob("*.json")}
        known = (spec for spec in recorded if spec.partition("@")[0] in scenario.names())
        return [Scenario(spec) for spec in sorted({"demo", *known})]
    return [Scenario(name) for name in scenario.names()]


def play_isolated(one: Scenario, nclu: Path) -> int:
    """Plays a scenario, and retries once if it could not be played, as on an overloaded machine."""
    if obstacle := one.obstacle():
        print(f"{one.name} is skipped: {obstacle}", flush=True)
        return SKIPPED
    one.install()  # the namespaces have no network access
    started = time.monotonic()
    args = [one.spec, "--nclu", str(nclu), *sys.argv[1:]]
    code = run_isolated(*args, containers=one.containers)
    if code == UNPLAYABLE:
        print(f"{one.name} could not be played: trying once more", flush=True)
        code = run_isolated(*args, containers=one.containers)
    print(f"{one.name} took {time.monotonic() - started:.0f} s", flush=True)
    return code


def summary(codes: dict[str, int]) -> str:
    text = f"{list(codes.values()).count(0)} of {len(codes)} scenarios hold"
    if wrong := [name for name, code in codes.items() if code not in (0, UNPLAYABLE, SKIPPED)]:
        text += f"; not: {' '.join(wrong)}"
    if unplayed := [name for name, code in codes.items() if code == UNPLAYABLE]:
        text += f"; could not be played: {' '.join(unplayed)}"
    if skipped := [name for name, code in codes.items() if code == SKIPPED]:
        text += f"; skipped, as this machine cannot run containers: {' '.join(skipped)}"
    return text


def main() -> int:
    options = parse()
    programs.install_tools()
    if options.inside:
        return play(Scenario(options.inside), options)
    scenarios = chosen(options)
    if options.verb == "list":
        for one in scenarios:
            print(f"{one.name:34} {one.summary}")
        return 0
    nclu = options.nclu or programs.nclu("dev")
    with ThreadPoolExecutor(options.jobs) as pool:
        codes = list(pool.map(lambda one: play_isolated(one, nclu), scenarios))
    if options.verb == "check":
        print(summary({one.name: code for one, code in zip(scenarios, codes, strict=True)}))
    if set(codes) == {SKIPPED}:
        return SKIPPED
    return 1 if set(codes) - {0, SKIPPED} else 0
