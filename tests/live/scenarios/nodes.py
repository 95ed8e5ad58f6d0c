"""Nodes that take no work: one left ineligible by a drain, one that dies, one that never joins.

The job fits only the archive node, so it is blocked while that node is out.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, QUICK_HEARTBEATS, node, nomad_client
from kit.hcl import block
from kit.jobs import constraint, job
from kit.probes import wait_at_rest, wait_blocked, wait_running

FOLLOWS = ["join-address-wrong", "node-down", "node-ineligible"]


def start_client(host, server_address):
    settings = ["enabled = true", f'servers = ["{server_address}"]']
    host.write("/etc/nomad.d/nomad.hcl", block("client", *settings))
    host.start_nomad()


def cut_off(host):
    """The client reports itself healthy, but never sent a heartbeat. A query through it hangs."""
    stats = host.nomad.get("/v1/agent/self")["stats"]["client"]
    query = host.run("timeout", "3", "nomad", "node", "status", check=False)
    well = host.nomad.get("/v1/agent/health")["client"]["ok"]
    return well and stats["heartbeat_ttl"] == "0s" and query.returncode != 0


def play(cluster):
    server, archive, newcomer = (
        cluster.host(name) for name in ("node-1", "archive-1", "newcomer-1")
    )
    server.write("/etc/nomad.d/nomad.hcl", NOMAD_SERVER + nomad_client(server))
    server.write("/etc/nomad.d/heartbeats.hcl", QUICK_HEARTBEATS)
    server.start_nomad()
    server.wait_nodes(1)
    archive.write("/etc/nomad.d/class.hcl", block("client", 'node_class = "cold-storage"'))
    start_client(archive, server.ip)
    server.wait_nodes(2)
    server.submit("tape-index", job("tape-index", group=constraint("node.class", "cold-storage")))
    wait_running(server, "tape-index")

    node_id = node(server, archive.name)["ID"]
    server.run("nomad", "node", "drain", "-enable", "-yes", "-detach", node_id)
    wait(
        "the drain is over", lambda: node(server, archive.name)["LastDrain"]["Status"] == "complete"
    )
    wait(
        "the node stays ineligible",
        lambda: node(server, archive.name)["SchedulingEligibility"] == "ineligible",
    )
    wait_blocked(server, "tape-index")
    yield Broken(server, rule="node-ineligible", mentions=["archive-1", "tape-index"])
    follow(server)
    wait_running(server, "tape-index")
    yield Healthy(server)

    archive.stop("nomad")
    wait("the node is down", lambda: node(server, archive.name)["Status"] == "down")
    wait_blocked(server, "tape-index")
    yield Broken(server, rule="node-down", mentions=["archive-1"])
    follow(server)
    server.wait_nodes(2)
    wait_running(server, "tape-index")
    yield Healthy(server)

    mistyped = f"{server.ip}:4674"
    start_client(newcomer, mistyped)
    wait("the client cannot reach its server", lambda: cut_off(newcomer))
    assert len(server.nomad.get("/v1/nodes")) == 2
    yield Broken(newcomer, rule="client-not-registered", mentions=[mistyped, "4647"])
    follow(newcomer)
    server.wait_nodes(3)
    wait_at_rest(newcomer)
    yield Healthy(newcomer)
