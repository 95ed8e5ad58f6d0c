"""The leadership of three servers moves every few seconds, and then stays."""

from harness.api import wait
from harness.stages import Broken, Healthy
from kit.raft import start_three_servers, wait_can_lose_a_server

TRANSFER = "curl -s -X PUT localhost:4646/v1/operator/raft/transfer-leadership?address=$ip:4647"


def play(cluster):
    servers = start_three_servers(cluster)
    first, addresses = servers[0], " ".join(server.ip for server in servers)
    loop = f"while true; do for ip in {addresses}; do {TRANSFER}; sleep 6; done; done"
    first.start("transfers", "sh", "-c", loop)
    raft = "/v1/agent/self"
    wait("the term rises", lambda: int(first.nomad.get(raft)["stats"]["raft"]["term"]) > 5)
    yield Broken(first, rule="raft-leader-unstable", mentions=["term"])

    first.stop("transfers")
    wait_can_lose_a_server(first)
    yield Healthy(first)
