"""Agent configuration, and the layouts of hosts that most scenarios start from."""

import re

from harness.api import Json, wait
from harness.cluster import Cluster
from harness.host import Host
from kit.hcl import block

NOMAD_SERVER = block("server", "enabled          = true", "bootstrap_expect = 1")
QUICK_HEARTBEATS = block("server", 'min_heartbeat_ttl = "3s"', 'heartbeat_grace   = "7s"')
CONSUL_MESH = block("connect", "enabled = true") + block("ports", "grpc = 8502")


def nomad_client(server: Host) -> str:
    return block("client", "enabled = true", f'servers = ["{server.ip}"]')


def consul_server(host: Host) -> str:
    return f"server = true\nbootstrap_expect = 1\n{_consul_addresses(host)}"


def consul_client(host: Host, server: Host) -> str:
    return f'retry_join = ["{server.ip}"]\nretry_interval = "1s"\n{_consul_addresses(host)}'


def _consul_addresses(host: Host) -> str:
    return f'bind_addr = "{host.ip}"\nclient_addr = "0.0.0.0"\n'


def start_consul(host: Host, role: str, site: str = "") -> None:
    host.write("/etc/consul.d/consul.hcl", role)
    if site:
        host.write("/etc/consul.d/site.hcl", site)
    host.start_consul()
    wait(f"Consul on {host.name} has a leader", lambda: host.consul.get("/v1/status/leader"))


def start_nomad(host: Host, role: str, site: str = "") -> None:
    host.write("/etc/nomad.d/nomad.hcl", role)
    if site:
        host.write("/etc/nomad.d/site.hcl", site)
    host.start_nomad()


def nomad_version(server: Host) -> tuple[int, ...]:
    build = server.nomad.get("/v1/agent/self")["member"]["Tags"]["build"]
    return tuple(map(int, re.findall(r"\d+", build)[:3]))


def wait_takes_nodes(server: Host) -> None:
    """Waits for a leader that can register nodes. A refused node retries only after 15 to 30 s."""
    wait("Nomad has a leader", lambda: server.nomad.get("/v1/status/leader"))
    if nomad_version(server) >= (1, 11):
        wait("the server has a signing key", lambda: server.nomad.get("/v1/operator/keyring/keys"))


def bootstrap_acls(host: Host) -> None:
    """Bootstraps Nomad's ACLs, and gives the token to the scenario and the host's operator."""
    token = wait("ACLs are set up", lambda: host.nomad.put("/v1/acl/bootstrap"))["SecretID"]
    host.nomad.token = host.env["NOMAD_TOKEN"] = token


def single(
    cluster: Cluster, nomad: str = "", consul: str | None = None, host: Host | None = None
) -> Host:
    """One host that is Nomad server and client, and a Consul server unless `consul` is None.

    Here and below, `nomad` and `consul` are further agent settings, saved as site.hcl. `host` is a
    new one unless it is given.
    """
    host = host or cluster.host("node-1")
    if consul is not None:
        start_consul(host, consul_server(host), consul)
    start_nomad(host, NOMAD_SERVER + nomad_client(host), nomad)
    host.wait_nodes(1)
    return host


def add_server(cluster: Cluster, nomad: str = "", consul: str | None = None) -> Host:
    """Adds a host that runs the servers and no jobs."""
    host = cluster.host("server")
    if consul is not None:
        start_consul(host, consul_server(host), consul)
    start_nomad(host, NOMAD_SERVER, nomad)
    wait_takes_nodes(host)
    return host


def add_worker(
    cluster: Cluster, name: str = "worker-1", nomad: str = "", consul: str | None = None
) -> Host:
    """Adds a host whose agents have joined the agents of the cluster's first host."""
    server, host = cluster.hosts[0], cluster.host(name)
    if consul is not None:
        start_consul(host, consul_client(host, server), consul)
    start_nomad(host, nomad_client(server), nomad)
    wait(f"{name} is ready", lambda: node(server, name)["Status"] == "ready")
    return host


def node(server: Host, name: str) -> Json:
    """The servers' full record of a Nomad node."""
    ids = {stub["Name"]: stub["ID"] for stub in server.nomad.get("/v1/nodes")}
    found: Json = server.nomad.get(f"/v1/node/{ids[name]}")
    return found
