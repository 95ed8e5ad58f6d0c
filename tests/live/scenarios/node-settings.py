"""A client reserves all that it has, has too few dynamic ports, and names a missing node pool."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Exactly, Fault
from kit.agents import add_server, add_worker, node, nomad_client, start_nomad
from kit.hcl import block
from kit.jobs import job
from kit.probes import wait_blocked, wait_running

FOLLOWS = ["dynamic-ports-exhausted", "node-initializing", "resources-exhausted"]
# Only the authoritative region creates a node pool when a client names it.
OTHER_AUTHORITY = block("server", 'authoritative_region = "headquarters"')
RESERVED = block("client", block("reserved", "cpu = 4000", "memory = 4000"))
THREE_PORTS = block("client", "min_dynamic_port = 25000", "max_dynamic_port = 25002")


def play(cluster):
    server = add_server(cluster, nomad=OTHER_AUTHORITY)
    worker = add_worker(cluster, nomad=RESERVED)
    server.submit("echo", job("echo", resources="cpu = 20\nmemory = 256"))
    wait_blocked(server, "echo", "cpu")
    yield Exactly(worker, [Fault(["resources-exhausted"], ["echo", "reserved", "site.hcl"])])
    follow(worker)
    wait_running(server, "echo")

    start_nomad(worker, nomad_client(server), THREE_PORTS)
    wait("it has three ports", lambda: "25002" in str(node(server, worker.name)["NodeResources"]))
    server.submit("web", job("web", count=4, group=block("network", 'port "http" {}')))
    wait_blocked(server, "web", "dynamic port")
    wait("three allocations run", lambda: len(server.allocs("web")) == 3)
    yield Broken(worker, rule="dynamic-ports-exhausted", mentions=["web", "25002", "site.hcl"])
    follow(worker)
    wait_running(server, "web", 4)

    newcomer = cluster.host("newcomer")
    start_nomad(newcomer, nomad_client(server), block("client", 'node_pool = "gpu"'))
    wait("it waits for its pool", lambda: "node pool" in str(node(server, "newcomer")["Events"]))
    assert node(server, "newcomer")["Status"] == "initializing"
    yield Broken(newcomer, rule="node-initializing", mentions=["gpu", "site.hcl"])
    follow(newcomer, blanks={"<NODE_POOL>": "default"})
    server.wait_nodes(2)
