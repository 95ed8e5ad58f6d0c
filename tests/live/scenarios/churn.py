"""No fault: during rolling deployments, scaling and batch runs, the doctor reports no problem.

Reads are not atomic, so a run may see a service before its allocation starts or after it ends.
CHURN_RUNS sets the number of runs.
"""

import itertools
import os
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from harness.report import expect
from harness.stages import Claim
from kit.agents import add_server, add_worker
from kit.hcl import block
from kit.jobs import http_check, http_service, job, listen, shell
from kit.probes import wait_all_well, wait_deployed
from kit.proxy import proxy_job

RUNS = int(os.environ.get("CHURN_RUNS", "200"))
PAUSE = 0.3  # seconds between runs, so that they are spread over several rollouts


def web(name, provider, release):
    service = http_service(f'name = "{name}"', f'provider = "{provider}"', http_check())
    task = listen() + block("env", f'RELEASE = "{release}"')
    return job(name, count=2, group=service, task=task)


def churn(server):
    """Each kind of change, as an endless series of steps."""

    def roll_out(name, provider):
        for release in itertools.count(1):
            server.submit(name, web(name, provider, release))
            wait_deployed(server, name)
            yield

    def scale():
        for count in itertools.cycle("3142"):
            server.run("nomad", "job", "scale", "-detach", "queue", count)
            wait_deployed(server, "queue")
            yield

    def dispatch():
        while True:
            server.run("nomad", "job", "dispatch", "-detach", "export")
            time.sleep(2)
            yield

    return [roll_out("shop", "consul"), roll_out("search", "nomad"), scale(), dispatch()]


def play(cluster):
    server = add_server(cluster, consul="")
    for name in ("worker-1", "worker-2"):
        add_worker(cluster, name, consul="")
    for name, provider in (("shop", "consul"), ("search", "nomad"), ("queue", "consul")):
        server.submit(name, web(name, provider, 0))
    batch = job("export", kind="batch", top=block("parameterized"), task=shell("sleep 1"))
    server.submit("export", batch)
    wait_deployed(server, "shop", "search", "queue")
    server.submit("front", proxy_job('service "shop"'))
    wait_all_well(server)

    def stays_silent(operator):
        done, alarms = Event(), []

        def keep_going(steps):
            next(None for _ in steps if done.is_set())

        with ThreadPoolExecutor(4) as pool:
            changes = [pool.submit(keep_going, steps) for steps in churn(server)]
            try:
                for _ in range(RUNS):
                    time.sleep(PAUSE)
                    report = operator.report("doctor")
                    if report.code:
                        alarms.append((report.code, report.problems or report.body["not_checked"]))
            finally:
                done.set()
        for change in changes:
            change.result()
        expect(not alarms, f"{len(alarms)} of {RUNS} runs did not exit 0: {alarms[:3]}")

    yield Claim(server, stays_silent)
