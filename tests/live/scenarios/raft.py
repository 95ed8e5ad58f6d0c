"""Of three servers one dies, then a second, which leaves the cluster without a leader.

min_quorum keeps autopilot from removing the first dead server from the Raft peers. Gossip takes
about half a minute to declare each server failed, which makes this scenario a slow one.
"""

import json

from harness.api import wait
from harness.stages import Broken, Healthy
from kit.agents import nomad_client


def server_config(servers):
    return f"""
    server {{
      enabled          = true
      bootstrap_expect = 3

      server_join {{
        retry_join     = {json.dumps([server.ip for server in servers])}
        retry_interval = "1s"
      }}
    }}

    autopilot {{
      min_quorum             = 3
      last_contact_threshold = "2s"
    }}
"""


def answer(host, path):
    """The reply as text, also where Nomad sends it with an error status."""
    try:
        return json.dumps(host.nomad.get(path), separators=(",", ":"))
    except OSError as error:
        return str(error)


def play(cluster):
    first, second, third = servers = [cluster.host(f"server-{number}") for number in (1, 2, 3)]
    for server in servers:
        server.write("/etc/nomad.d/server.hcl", server_config(servers))
        server.start_nomad()

    def members(status):
        return sum(m["Status"] == status for m in first.nomad.get("/v1/agent/members")["Members"])

    def wait_whole():
        def can_lose_one():
            health = first.nomad.get("/v1/operator/autopilot/health")
            return health["Healthy"] and health["FailureTolerance"] == 1 and members("alive") == 3

        wait("the cluster can afford to lose a server", can_lose_one)

    wait_whole()
    worker = cluster.host("worker-1")
    worker.write("/etc/nomad.d/nomad.hcl", nomad_client(first))
    worker.start_nomad()
    first.wait_nodes(1)
    yield Healthy(first)

    third.stop("nomad")
    wait("one server has failed", lambda: members("failed") == 1)
    wait(
        "autopilot has no margin left",
        lambda: '"FailureTolerance":0' in answer(first, "/v1/operator/autopilot/health"),
    )
    yield Broken(first, rule="raft-degraded", mentions=[f"server-3|{third.ip}"])

    second.stop("nomad")
    wait("two servers have failed", lambda: members("failed") == 2)
    wait("there is no leader", lambda: "No cluster leader" in answer(first, "/v1/jobs"))
    yield Broken(
        first, rule="raft-no-leader", mentions=[f"server-2|{second.ip}", f"server-3|{third.ip}"]
    )

    second.start_nomad()
    third.start_nomad()
    wait_whole()
    first.wait_nodes(1)
    yield Healthy(first)
