"""Of three servers one dies, then a second, which leaves the cluster without a leader.

min_quorum keeps autopilot from removing the first dead server from the Raft peers. Gossip takes
about half a minute to declare each server failed, which makes this scenario a slow one.
"""

import json

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import add_worker
from kit.raft import start_three_servers, wait_can_lose_a_server

FOLLOWS = ["raft-degraded", "raft-no-leader"]


def answer(host, path):
    """The response as text, even if Nomad sends it with an error status."""
    try:
        return json.dumps(host.nomad.get(path), separators=(",", ":"))
    except OSError as error:
        return str(error)


def play(cluster):
    first, second, third = start_three_servers(cluster)

    def members(status):
        return sum(m["Status"] == status for m in first.nomad.get("/v1/agent/members")["Members"])

    add_worker(cluster)
    yield Healthy(first)

    third.stop("nomad")
    wait("one server has failed", lambda: members("failed") == 1)
    wait(
        "autopilot has no margin left",
        lambda: '"FailureTolerance":0' in answer(first, "/v1/operator/autopilot/health"),
    )
    yield Broken(first, rule="raft-degraded", mentions=[f"server-3|{third.ip}"])
    follow(first)
    wait_can_lose_a_server(first)

    second.stop("nomad")
    third.stop("nomad")
    wait("two servers have failed", lambda: members("failed") == 2)
    wait("there is no leader", lambda: "No cluster leader" in answer(first, "/v1/jobs"))
    yield Broken(
        first, rule="raft-no-leader", mentions=[f"server-2|{second.ip}", f"server-3|{third.ip}"]
    )
    follow(first)
    wait_can_lose_a_server(first)
    first.wait_nodes(1)
    yield Healthy(first)
