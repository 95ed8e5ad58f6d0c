"""Consul without Nomad: three servers, and clients."""

import json
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from harness.api import wait
from harness.cluster import Cluster
from harness.host import STATE, Host
from harness.report import Operator, expect
from kit.agents import consul_client, start_consul

ALIVE, LEFT, FAILED = 1, 3, 4


def server_config(host: Host, servers: Sequence[Host]) -> str:
    return f"""
    server           = true
    bootstrap_expect = 3
    bind_addr        = "{host.ip}"
    client_addr      = "0.0.0.0"
    retry_join       = {json.dumps([server.ip for server in servers])}
    retry_interval   = "1s"

    autopilot {{
      min_quorum                = 3
      last_contact_threshold    = "2s"
      server_stabilization_time = "2s"
    }}
"""


def start_servers(cluster: Cluster, site: str = "") -> list[Host]:
    servers = [cluster.host(f"consul-{number}") for number in (1, 2, 3)]
    for server in servers:
        server.write("/etc/consul.d/consul.hcl", server_config(server, servers))
        server.write("/etc/consul.d/site.hcl", site)
        server.start_consul()
    wait_well(servers[0])
    return servers


def add_client(cluster: Cluster, name: str, site: str = "") -> Host:
    host = cluster.host(name)
    start_consul(host, consul_client(host, cluster.hosts[0]), site)
    wait(f"{name} is in the catalog", lambda: host.consul.get(f"/v1/health/node/{name}"))
    return host


def add_laptop(cluster: Cluster) -> Host:
    """A host without an agent, whose operator talks to the first server."""
    host = cluster.host("laptop")
    host.env["CONSUL_HTTP_ADDR"] = cluster.hosts[0].consul.url
    return host


def members(host: Host) -> dict[str, int]:
    return {member["Name"]: member["Status"] for member in host.consul.get("/v1/agent/members")}


def leader(servers: Sequence[Host]) -> Host:
    def found() -> Host:
        address = servers[0].consul.get("/v1/status/leader")
        return {f"{server.ip}:8300": server for server in servers}[address]

    return wait("Consul has a leader", found)


def wait_well(host: Host) -> None:
    def well() -> bool:
        health = host.consul.get("/v1/operator/autopilot/health")
        checks = host.consul.get("/v1/health/state/any")
        passes = all(check["Status"] == "passing" for check in checks)
        are_alive = set(members(host).values()) - {LEFT} == {ALIVE}
        return passes and health["FailureTolerance"] == 1 and are_alive

    wait("Consul is well", well)


@contextmanager
def frozen(host: Host, agent: str = "consul") -> Iterator[None]:
    """Pauses an agent, as a stalled disk or a starved CPU does."""
    host.signal(agent, signal.SIGSTOP)
    try:
        yield
    finally:
        host.signal(agent, signal.SIGCONT)


def complaints(host: Host) -> list[str]:
    """The warnings and errors in the log of the host's Consul agent."""
    lines = (STATE / host.name / "consul.log").read_text().splitlines()
    return [line for line in lines if "[WARN]" in line or "[ERROR]" in line]


def leaves_no_complaint(*hosts: Host) -> Callable[[Operator], None]:
    def test(operator: Operator) -> None:
        before = [len(complaints(host)) for host in hosts]
        for _ in range(5):
            operator.report("doctor").expect_code(0)
        new = [complaints(host)[known:] for host, known in zip(hosts, before, strict=True)]
        expect(not any(new), f"nclu left these lines in the logs: {new}")

    return test
