"""Only the leader launches periodic jobs, so launches stop while the servers have no leader."""

import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import add_worker
from kit.hcl import block
from kit.jobs import job, shell
from kit.raft import start_three_servers

FOLLOWS = ["raft-no-leader"]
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
        server.stop("nomad")
    time.sleep(2 * PERIOD + 10)
    members = "/v1/agent/members"
    wait("both have failed", lambda: str(host.nomad.get(members)).count("'failed'") == len(others))
    yield Broken(host, args=DOCTOR, rule="periodic-overdue", mentions=["tick", "leader"])

    follow(host, args=DOCTOR)
    wait_next_run()
    yield Healthy(host, args=[*DOCTOR, "--select", "periodic-overdue"])
