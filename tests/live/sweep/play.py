"""Plays faults on one reference cluster, until enough have broken it or it does not recover."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness.api import Json
from harness.report import Operator, Wrong
from sweep.cluster import Reference
from sweep.faults import Fault, Refused
from sweep.oracle import Oracle
from sweep.recovery import recover
from sweep.scores import load, misses, outcome

NEEDS_NEW_CLUSTER = 75
CALM = 6  # seconds for a change to take effect
# A cluster is broken if it has not worked once in this time. It is longer than nclu's --settle.
PATIENCE = 40


def play(
    reference: Reference,
    faults: Sequence[Fault],
    programs: Sequence[str],
    out: Path,
    enough: int,
    is_replay: bool,
) -> int:
    """Saves a snapshot of each fault that nclu misses, and in a replay of every fault."""
    if wrong := recover(reference, places=False):
        raise RuntimeError(f"the reference cluster does not work: {wrong}")
    for fault in faults:
        file = out / f"{fault.id}.json"
        if file.exists():
            continue
        if sum(outcome(it) == "broken" for it in load(out)) >= enough:
            break
        try:
            file.touch(exist_ok=False)  # the other clusters leave this fault alone
        except FileExistsError:
            continue
        began = time.monotonic()
        result = {"id": fault.id, "kind": fault.kind, "title": fault.title, "names": fault.names}
        result |= _observe(reference, fault, programs)
        file.write_text(json.dumps(result, indent=1))
        if "refused" not in result and (is_replay or list(misses(result, "nclu"))):
            with suppress(Wrong):
                snapshot = reference.operator(fault.host).snapshot()
                (out / "snapshots" / f"{fault.id}.json").write_text(snapshot)
        if outcome(result) == "refused":
            continue
        try:
            fault.undo(reference)
            wrong = recover(reference, places="placement" in result["failures"])
        except (OSError, RuntimeError) as error:
            wrong = [repr(error)]
        seconds, lost = time.monotonic() - began, f"; no recovery: {wrong}" if wrong else ""
        print(f"{fault.id} {outcome(result):8} {seconds:3.0f} s  {fault.title}{lost}", flush=True)
        if wrong:
            return NEEDS_NEW_CLUSTER
    return 0


def _observe(reference: Reference, fault: Fault, programs: Sequence[str]) -> Json:
    try:
        fault.make(reference)
    except Refused as refusal:
        return {"refused": str(refusal)}
    time.sleep(CALM)
    # A change to a job leaves the nodes as they are.
    oracle = Oracle(reference, places=fault.kind != "job")
    failures = oracle.failures(PATIENCE)
    reference.tidy_catalog()
    operator = reference.operator(fault.host)
    reports = {program: _report(operator, program) for program in programs}
    return {"failures": failures, "failures_after": oracle.failures(), "reports": reports}


def _report(operator: Operator, program: str) -> Json:
    done = operator.run(program, "doctor", "--format", "json")
    leaks = any(secret in done.stdout + done.stderr for secret in operator.secrets)
    report = json.loads(done.stdout) if done.stdout else {"findings": [], "stderr": done.stderr}
    return {"exit": done.returncode, "leaks": leaks, **report}
