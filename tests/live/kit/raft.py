"""Three Nomad servers."""

import json

from harness.api import wait
from harness.cluster import Cluster
from harness.host import Host
from kit.agents import wait_takes_nodes


def start_three_servers(cluster: Cluster) -> list[Host]:
    servers = [cluster.host(f"server-{number}") for number in (1, 2, 3)]
    for server in servers:
        server.write("/etc/nomad.d/server.hcl", server_config(servers))
        server.start_nomad()
    wait_can_lose_a_server(servers[0])
    wait_takes_nodes(servers[0])
    return servers


def wait_can_lose_a_server(server: Host) -> None:
    def whole() -> bool:
        health = server.nomad.get("/v1/operator/autopilot/health")
        members = server.nomad.get("/v1/agent/members")["Members"]
        alive = [member["Status"] for member in members] == ["alive"] * 3
        return alive and health["Healthy"] and health["FailureTolerance"] == 1

    wait("the cluster can afford to lose a server", whole)


def server_config(servers: list[Host]) -> str:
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
