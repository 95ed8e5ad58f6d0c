"""Consul's members and leader do not stay, although each looks well between two failures.

First the servers are restarted one by one, which is no fault. Then a client fails, and fails twice
more. Then the leader stalls again and again, but too seldom for one run of nclu to watch it.
"""

import time

from harness.api import wait
from harness.stages import Broken, Healthy
from kit.consul_cluster import (
    FAILED,
    add_client,
    add_laptop,
    frozen,
    leader,
    members,
    start_servers,
    wait_well,
)

BY_HAND = "the agents are paused from outside, as by a stalled disk, which no step can end"
LEADER_STAYS = 32  # seconds


def play(cluster):
    servers = start_servers(cluster)
    app, db, laptop = add_client(cluster, "app-1"), add_client(cluster, "db-1"), add_laptop(cluster)

    waiting = list(servers)
    while waiting:  # the leader first, which gives the most elections
        server = leader(servers) if leader(servers) in waiting else waiting[0]
        waiting.remove(server)
        server.start_consul()
        wait("the server is back", lambda it=server: it.consul.get("/v1/catalog/nodes"))
        wait_well(app)
    yield Healthy(app)
    yield Healthy(laptop)

    def wait_failed():
        wait(
            "db-1 has failed", lambda: members(app)["db-1"] == members(servers[0])["db-1"] == FAILED
        )

    with frozen(db):
        wait_failed()
        yield Broken(laptop, rule="member-failed", mentions=["db-1", db.ip])
    wait_well(app)
    yield Healthy(app)

    for _ in range(2):
        with frozen(db):
            wait_failed()
        wait_well(app)
    yield Broken(app, rule="member-flapping", mentions=["db-1"])

    for _ in range(7):
        old = leader(servers)
        others = [server for server in servers if server is not old]
        with frozen(old):
            wait("the others elect a leader", lambda rest=others: leader(rest))
        wait_well(app)
        time.sleep(LEADER_STAYS)
    yield Broken(app, rule="raft-leader-unstable", mentions=["elections", "logged"])
    yield Broken(laptop, rule="raft-leader-unstable", mentions=["event_time"])
