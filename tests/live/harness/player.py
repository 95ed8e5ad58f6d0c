"""Plays one scenario inside its namespaces, and acts at each stage: check, record or exec."""

import os
import subprocess
import sys
import traceback
from argparse import Namespace

from harness import programs
from harness.cluster import Cluster
from harness.follow import followed
from harness.report import Wrong, expect
from harness.scenario import Scenario
from harness.stages import Broken, Exactly, Stage

UNPLAYABLE = 70  # the scenario could not produce its own symptom, so nclu is not at fault


def play(scenario: Scenario, options: Namespace) -> int:
    act = {"check": _check, "record": _record, "exec": _exec}[options.verb]
    cluster = Cluster(options.nclu, scenario.install(), scenario.containers)
    held, followed_before_fault = True, None
    try:
        for number, stage in enumerate(scenario.play(cluster), 1):
            if isinstance(stage, Broken | Exactly):
                followed_before_fault = len(followed)
            if options.stage in (None, number):
                held &= act(scenario, number, stage, options)
            if options.stage == number:
                break
        else:
            _expect_fixes_as_listed(scenario, ends_unmended=followed_before_fault == len(followed))
    except Wrong as wrong:
        print(f"{scenario.name}: {wrong}", flush=True)
        return 1
    except Exception:
        print(cluster.log_tails(), traceback.format_exc(), sep="\n", file=sys.stderr)
        return UNPLAYABLE if held else 1
    return 0 if held else 1


def _expect_fixes_as_listed(scenario: Scenario, ends_unmended: bool) -> None:
    expect(set(followed) == scenario.follows, f"FOLLOWS must be {sorted(set(followed))}")
    is_listed = scenario.by_hand or not ends_unmended
    expect(is_listed, "follow nclu's fix for the last fault, or give the reason in BY_HAND")


def _judge(scenario: Scenario, number: int, stage: Stage) -> bool:
    verdict = "ok"
    try:
        stage.judge()
    except Wrong as wrong:
        verdict = str(wrong)
    print(f"{scenario.name} {number} {type(stage).__name__}: {verdict}", flush=True)
    return verdict == "ok"


def _check(scenario: Scenario, number: int, stage: Stage, options: Namespace) -> bool:
    held = _judge(scenario, number, stage)
    if options.keep and not held:
        options.keep.mkdir(parents=True, exist_ok=True)
        (options.keep / f"{scenario.name}-{number}.json").write_text(stage.snapshot())
    return held


def _record(scenario: Scenario, number: int, stage: Stage, options: Namespace) -> bool:
    file = scenario.recording(number)
    if options.scenarios or file.exists():
        # Judging lets a new fault settle. The result is ignored: the rule may not exist yet.
        _judge(scenario, number, stage)
        file.parent.mkdir(exist_ok=True)
        file.write_text(stage.snapshot())
        print(f"recorded {file.relative_to(programs.REPOSITORY)}", flush=True)
    return True


def _exec(scenario: Scenario, number: int, stage: Stage, options: Namespace) -> bool:
    print(f"== {scenario.name} {number} {type(stage).__name__}, on {stage.host.name}", flush=True)
    env = stage.host.env | {"STAGE": str(number), "TERM": os.environ.get("TERM", "dumb")}
    argv = [*stage.host.enter(), *stage.shell(), *options.command]
    return subprocess.run(argv, env=env).returncode == 0
