"""Jobs are down, and Nomad shows no failure: no task fails, and no evaluation is blocked."""

import signal

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy, let_settle
from kit.agents import add_server, add_worker
from kit.hcl import block
from kit.jobs import job
from kit.probes import current_alloc, wait_at_rest, wait_running

FOLLOWS = ["alloc-pending", "group-below-count"]
PATIENT = block("server", 'heartbeat_grace = "10m"')


def stopped_system_allocation(server):
    server.submit("agent", job("agent", kind="system"))
    wait_running(server, "agent")
    server.nomad.put(f"/v1/allocation/{current_alloc(server, 'agent')['ID']}/stop")
    let_settle()
    yield Broken(server, rule="group-below-count", mentions=["agent", "0 of 1", "alloc stop"])
    follow(server)
    wait_running(server, "agent")


def frozen_client(server, worker):
    worker.signal("nomad", signal.SIGSTOP)
    server.submit("report", job("report", kind="batch"))
    wait("the allocation has a node", lambda: server.allocs("report", "pending"))
    let_settle()
    yield Broken(server, rule="alloc-pending", mentions=["report", "worker-1", "not found"])
    follow(server)
    wait_running(server, "report")


def play(cluster):
    server = add_server(cluster, nomad=PATIENT)
    worker = add_worker(cluster)
    yield from stopped_system_allocation(server)
    yield from frozen_client(server, worker)
    wait_at_rest(server)
    yield Healthy(server)
