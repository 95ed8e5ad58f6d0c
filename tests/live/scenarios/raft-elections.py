"""The leadership of three servers moves every few seconds, then more seldom, and then stays."""

import time

from harness.api import wait
from harness.stages import Broken, Healthy, let_settle
from kit.jobs import job
from kit.raft import start_three_servers, wait_can_lose_a_server

BY_HAND = "a loop outside the cluster moves the leadership, and nclu cannot see that loop"
RULE = "raft-leader-unstable"
TRANSFER = "curl -s -X PUT localhost:4646/v1/operator/raft/transfer-leadership?address=$ip:4647"


def play(cluster):
    servers = start_three_servers(cluster)
    first, laptop = servers[0], cluster.host("laptop")
    first.submit("idle", job("idle", count=0))

    def term():
        return int(first.nomad.get("/v1/agent/self")["stats"]["raft"]["term"])

    def move_leader(seconds):
        addresses = " ".join(server.ip for server in servers)
        loop = f"while true; do for ip in {addresses}; do {TRANSFER}; sleep {seconds}; done; done"
        first.start("transfers", "sh", "-c", loop)

    move_leader(6)
    wait("the term rises", lambda: term() > 5)
    yield Broken(first, rule=RULE, mentions=["term"])

    # No election falls into the ten seconds that nclu watches.
    move_leader(12)
    wait("there were many elections", lambda: term() > 15, 240)
    first.stop("transfers")
    time.sleep(2)
    yield Broken(first, rule=RULE, mentions=["elections", "logged"])
    yield Broken(laptop, env={"NOMAD_ADDR": first.nomad.url}, rule=RULE, mentions=["at least"])

    wait_can_lose_a_server(first)
    let_settle()
    let_settle()
    yield Healthy(first)
