"""Only the leader launches periodic jobs, so launches stop while the servers have no leader."""

import signal
import time

from harness.api import wait
from harness.stages import Broken, Healthy
from kit.agents import add_worker
from kit.hcl import block
from kit.jobs import job, shell
from kit.raft import start_three_servers

BY_HAND = "the scenario freezes two servers with SIGSTOP, which nclu cannot see from the third"
PERIOD = 10
DOCTOR = ["doctor", "--settle", "5s"]


def play(cluster):
    host, *others = start_three_servers(cluster)
    add_worker(cluster)

    def runs():
        return [it["Status"] for it in host.nomad.get("/v1/jobs?stale") if it["ParentID"]]

    def wait_next_run():
        before = len(runs())
        wait("another run has ended", lambda: len(runs()) > before and set(runs()) == {"dead"})

    schedule = block("periodic", f'cron = "*/{PERIOD} * * * * * *"')
    host.submit("tick", job("tick", kind="batch", top=schedule, task=shell("true")))
    wait_next_run()
    yield Healthy(host, args=DOCTOR)

    wait_next_run()
    for server in others:
        server.signal("nomad", signal.SIGSTOP)
    time.sleep(2 * PERIOD + 10)
    yield Broken(host, args=DOCTOR, rule="periodic-overdue", mentions=["tick", "leader"])

    for server in others:
        server.signal("nomad", signal.SIGCONT)
    wait_next_run()
    yield Healthy(host, args=[*DOCTOR, "--select", "periodic-overdue"])
