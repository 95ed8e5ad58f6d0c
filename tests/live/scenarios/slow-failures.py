"""Failures that take time to show, or that show in another task than the one that is missed.

A task crashes only after a while, lifecycle tasks fail, a start outlasts `healthy_deadline`, and a
check has not had its first run.
"""

import time

from harness.api import wait
from harness.follow import follow
from harness.report import expect, rules, with_effects
from harness.stages import Claim, Exactly, Fault, Healthy
from kit.agents import single
from kit.failing import GIVE_UP, wait_failed
from kit.hcl import block
from kit.jobs import KEEP_TRYING, SLEEP, http_check, http_service, job, lifecycle_task, shell
from kit.probes import newest_alloc, wait_deployed
from kit.tasks import wait_event

FOLLOWS = ["deployment-stuck", "service-no-passing-instances", "task-failing", "task-file-missing"]
FAILING, STUCK = "task-failing", "deployment-stuck"
CRASHING = ("leaky", "before", "after")
HASTY = 'healthy_deadline = "6s"\nprogress_deadline = "8s"'
SERVE = "exec python3 -m http.server -d local $NOMAD_PORT_http"
RARE_CHECK = block("check", 'type = "tcp"', 'interval = "240h"', 'timeout = "1s"')
TWO_RESTARTS = block("restart", "attempts = 2", 'delay = "1s"', 'mode = "fail"') + block(
    "reschedule", 'delay = "5s"', 'delay_function = "constant"', "unlimited = true"
)


def web(name, script, check, update=""):
    service = http_service(f'name = "{name}"', check)
    return job(name, group=service, task=shell(script), update=update)


def search(update):
    return web("search", f"sleep 14; {SERVE}", http_check(), update)


def ledger(update):
    migrate = lifecycle_task("migrate", "prestart", shell("sleep 12"))
    return job("ledger", group=migrate, update=update)


def submit_faults(host):
    """The jobs whose tasks fail have had a good version, and nclu's fix goes back to it."""
    for name in CRASHING:
        host.submit(name, job(name))
    wait_deployed(host, *CRASHING)
    host.submit("leaky", job("leaky", group=KEEP_TRYING, task=shell("sleep 12; exit 3")))
    for name, hook, code in [("before", "prestart", 5), ("after", "poststart", 6)]:
        chore = lifecycle_task(f"{hook}-chore", hook, shell(f"exit {code}"))
        host.submit(name, job(name, group=GIVE_UP + chore))
    host.submit("search", search(HASTY))
    host.submit("ledger", ledger(HASTY))
    host.submit("rare", web("rare", SERVE, RARE_CHECK, HASTY))


def slow_loop_is_never_healthy(operator):
    """Over one whole run of the task, and the restart that follows."""
    deadline, codes = time.monotonic() + 16, []
    while time.monotonic() < deadline:
        codes.append(operator.report("doctor", "--job", "leaky").code)
        time.sleep(1)
    expect(set(codes) == {1}, f"the exit codes were {codes}")


def only_the_hooks_are_blamed(operator):
    report = operator.report("doctor", "--job", "before", "--job", "after")
    blamed = [f["summary"] for f in with_effects(report.problems) if f["rule"] == FAILING]
    expect(len(blamed) == 2 and all("-chore" in it for it in blamed), f"blamed: {blamed}")


def replacement_ends_a_loop(host):
    needs_queue = shell(f"cat /run/queue.conf || exit 9; {SLEEP}")
    host.submit("worker", job("worker", group=TWO_RESTARTS, task=needs_queue))
    wait_event(host, "worker", "Exceeded allowed attempts", times=2)
    host.write("/run/copy.conf", "")
    follow(host, "task-file-missing", blanks={"<FILE>": "/run/copy.conf"}, check=False)

    def is_no_error_once_it_runs(operator):
        wait(
            "the replacement runs",
            lambda: newest_alloc(host, "worker")["ClientStatus"] == "running",
        )
        time.sleep(1.5)  # an exit needs a second to reach the servers
        report = operator.report("doctor", "--job", "worker")
        expect(not report.problems, f"still a problem: {rules(report.problems)}")

    yield Claim(host, is_no_error_once_it_runs)


def play(cluster):
    host = single(cluster, consul="")
    submit_faults(host)
    wait_failed(host, "before", "after")
    wait_event(host, "leaky", "Exit Code: 3", times=2)
    yield Exactly(
        host,
        [
            Fault([FAILING], ["leaky", "code 3"]),
            Fault([FAILING], ["prestart-chore", "code 5"]),
            Fault([FAILING], ["poststart-chore", "code 6"]),
            Fault([STUCK], ["search", "healthy_deadline (6 s)", "at most"]),
            Fault([STUCK], ["ledger", "healthy_deadline (6 s)", "migrate"]),
            Fault([STUCK], ["rare", "has not run yet", "interval"]),
        ],
    )
    yield Claim(host, only_the_hooks_are_blamed)
    yield Claim(host, slow_loop_is_never_healthy)
    follow(host)
    yield from replacement_ends_a_loop(host)
    wait_deployed(host, *CRASHING, "search", "ledger", "rare", "worker")
    yield Healthy(host)
