"""A node misreads its CPU, fills its disk and does not drain. A new client uses the wrong port."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken
from kit.agents import add_server, add_worker, node, start_nomad
from kit.hcl import block
from kit.jobs import job
from kit.probes import wait_at_rest, wait_blocked, wait_running

FOLLOWS = [
    "drain-stuck",
    "join-address-wrong",
    "node-disk-full",
    "node-fingerprint-wrong",
    "node-ineligible",
]
APART = block("constraint", "distinct_hosts = true")


def play(cluster):
    server = add_server(cluster)
    first = add_worker(cluster, nomad=block("client", "cpu_total_compute = 150"))
    server.submit("encoder", job("encoder", resources="cpu = 500\nmemory = 32"))
    wait_blocked(server, "encoder", "cpu")
    yield Broken(server, rule="node-fingerprint-wrong", mentions=["worker-1", "cpu_total_compute"])
    follow(server)
    wait_running(server, "encoder")
    server.run("nomad", "job", "stop", "-detach", "-purge", "encoder")

    second = cluster.host("worker-2")
    second.run("sh", "-c", "mkdir /run/nomad && mount -t tmpfs -o size=400m tmpfs /run/nomad")
    start_nomad(second, first.path("/etc/nomad.d/nomad.hcl").read_text())
    server.wait_nodes(2)
    server.submit("pair", job("pair", count=2, group=APART))
    wait_running(server, "pair", 2)
    second.run("fallocate", "-l", "390m", "/run/nomad/ballast")
    stats = f"/v1/client/stats?node_id={node(server, second.name)['ID']}"
    wait("the disk is full", lambda: server.nomad.get(stats)["AllocDirStats"]["UsedPercent"] > 95)
    yield Broken(server, rule="node-disk-full", mentions=["worker-2"])
    follow(server, blanks={"<UNNEEDED_PATH>": "/run/nomad/ballast"})
    wait("it has room", lambda: server.nomad.get(stats)["AllocDirStats"]["UsedPercent"] < 50)

    ids = [node(server, worker.name)["ID"] for worker in (first, second)]
    for node_id in ids:
        server.run("nomad", "node", "drain", "-enable", "-yes", "-detach", node_id)
    wait_blocked(server, "pair")
    yield Broken(server, rule="drain-stuck", mentions=["pair", "job-blocked"])
    follow(server)
    wait_running(server, "pair", 2)
    wait_at_rest(server)

    newcomer = cluster.host("newcomer")
    newcomer.env["NOMAD_ADDR"] = server.nomad.url
    start_nomad(newcomer, block("client", "enabled = true", f'servers = ["{server.ip}:4674"]'))
    wait("its agent runs", lambda: newcomer.nomad.get("/v1/agent/self"))
    yield Broken(newcomer, rule="client-not-registered", mentions=["4674", "nomad.hcl"])
    follow(newcomer)
    server.wait_nodes(3)
