"""Failures that are easy to miss: dead batch runs, a reschedule loop, and a count of 0.

A dead run is only history in a report on the whole cluster, but an error in a report on its job. In
the loop, each replacement runs for a moment, and the doctor must not report healthy then.
LOOP_SECONDS sets how long the loop is watched.
"""

import os
import time

from harness.api import wait
from harness.follow import follow
from harness.report import expect, unmentioned
from harness.stages import Broken, Claim, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import NEVER_RESTART, SLEEP, job, shell
from kit.probes import newest_alloc, wait_running

FOLLOWS = ["task-failing"]
BY_HAND = "the tasks exit without a word, so nclu finds no cause"
LOOP_SECONDS = int(os.environ.get("LOOP_SECONDS", "40"))
NO_RETRY = NEVER_RESTART + block("reschedule", "attempts = 0", "unlimited = false")
BACK_OFF = NEVER_RESTART + block(
    "reschedule", 'delay = "5s"', 'delay_function = "exponential"', 'max_delay = "10s"'
)
NEEDS_INPUT = shell("test -e /run/input || exit 7")
NEEDS_QUEUE = shell(f"sleep 4; test -e /run/queue-down && exit 9; {SLEEP}")


def batch_runs(host):
    def ended(outcome, count):
        statuses = [a["ClientStatus"] for a in host.nomad.get("/v1/allocations")]
        runs = [j for j in host.nomad.get("/v1/jobs") if not j["Periodic"]]
        return statuses.count(outcome) == count and all(j["Status"] == "dead" for j in runs)

    def submit(name, top=""):
        host.submit(name, job(name, kind="batch", top=top, group=NO_RETRY, task=NEEDS_INPUT))

    submit("etl")
    submit("backup", block("periodic", 'cron = "0 0 29 2 *"'))
    host.run("nomad", "job", "periodic", "force", "-detach", "backup")
    wait("both runs have failed", lambda: ended("failed", 2))
    yield Broken(host, args=["why", "etl"], rule="task-failing", mentions=["Exit Code: 7"])
    yield Broken(
        host, args=["doctor", "--job", "backup"], mentions=["periodic force -detach backup"]
    )
    yield Healthy(host, rule="task-failing", mentions=["etl"])

    host.write("/run/input", "")
    for name in ("etl", "backup"):
        follow(host, args=["doctor", "--job", name])
    wait("both have run again", lambda: ended("complete", 2))
    yield Healthy(host, args=["doctor", "--job", "etl", "--job", "backup", "--fail-on", "note"])


def reschedule_loop(host):
    def is_replacement_up(reschedules):
        alloc = newest_alloc(host, "worker")
        events = (alloc["RescheduleTracker"] or {}).get("Events") or []
        return len(events) >= reschedules and alloc["ClientStatus"] == "running"

    def stays_red(operator):
        deadline, codes = time.monotonic() + LOOP_SECONDS, []
        while time.monotonic() < deadline:
            codes.append(operator.report("doctor").code)
        expect(set(codes) == {1}, f"the exit codes were {codes}")

    host.submit("worker", job("worker", group=BACK_OFF, task=NEEDS_QUEUE))
    wait_running(host, "worker")
    time.sleep(4)
    host.write("/run/queue-down", "")
    host.run("nomad", "alloc", "signal", "-s", "SIGKILL", newest_alloc(host, "worker")["ID"])
    wait("the second replacement runs", lambda: is_replacement_up(2))
    yield Broken(host, rule="task-failing", mentions=["worker", "Exit Code: 9"])
    yield Claim(host, stays_red)

    host.path("/run/queue-down").unlink()
    follow(host)
    wait_running(host, "worker")
    time.sleep(15)  # the allocation must run for longer than the failed ones did
    yield Healthy(host)


def dispatches(host):
    def dispatch(times):
        for _ in range(times):
            host.run("nomad", "job", "dispatch", "-detach", "encode")
        wait("the runs have ended", lambda: set(statuses()) == {"dead"})

    def statuses():
        return [it["Status"] for it in host.nomad.get("/v1/jobs") if it["ParentID"] == "encode"]

    host.path("/run/input").unlink()
    top = block("parameterized")
    host.submit("encode", job("encode", kind="batch", top=top, group=NO_RETRY, task=NEEDS_INPUT))
    dispatch(1)
    yield Healthy(host, rule="task-failing", mentions=["encode"])
    dispatch(2)
    yield Broken(host, rule="task-failing", mentions=["encode", "last 3 dispatches", "code 7"])
    host.write("/run/input", "")
    dispatch(1)
    yield Healthy(host)


def gates(host):
    def ends_at_once(name, code, *mentions):
        def test(operator):
            started = time.monotonic()
            report = operator.report("doctor", "--job", name, "--wait", "2m")
            expect(time.monotonic() - started < 60, "it went on waiting")
            report.expect_code(code)
            expect(not unmentioned(report.problems, mentions), f"no cause: {report.problems}")

        return Claim(host, test)

    host.submit("import", job("import", kind="batch", group=NO_RETRY, task=shell("exit 4")))
    wait("the run has failed", lambda: host.allocs("import", "failed"))
    yield ends_at_once("import", 1, "code 4")
    yield ends_at_once("etl", 0)
    host.submit("spare", job("spare", count=0))
    yield ends_at_once("spare", 1, "count = 0")
    host.run("nomad", "job", "scale", "-detach", "spare", "1")
    yield ends_at_once("spare", 0)
    host.run("nomad", "job", "scale", "-detach", "spare", "0")
    yield ends_at_once("spare", 1, "count = 0")


def play(cluster):
    host = single(cluster)
    yield from batch_runs(host)
    yield from reschedule_loop(host)
    yield from dispatches(host)
    yield from gates(host)
