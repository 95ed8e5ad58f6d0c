"""A service stays in Consul after its allocation is gone, and callers are still sent to it.

A worker's Nomad client dies with its task and is purged from Nomad, but the worker's Consul agent
keeps running. Only that Nomad client would have removed the registration, and the service has no
check that could fail. With the node gone, no sync is pending. So the registration is certainly
orphaned, however new it is. At last the entry comes back on a node that has no agent at all.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import add_worker, single
from kit.hcl import block
from kit.jobs import http_service, job, shell
from kit.probes import alloc_file, passing, wait_consul_green, wait_deployed

FOLLOWS = ["service-orphaned"]
APP = shell("echo $$ >local/pid; exec python3 -m http.server -d local $NOMAD_PORT_http")
JOB = job("search", group=http_service('name = "search-http"'), task=APP)


def play(cluster):
    server = single(cluster, consul="")
    worker = add_worker(cluster, nomad=block("consul", "auto_advertise = false"), consul="")

    server.run("nomad", "node", "eligibility", "-disable", "-self")
    server.submit("search", JOB)
    wait_deployed(server, "search")
    server.run("nomad", "node", "eligibility", "-enable", "-self")
    [alloc] = server.allocs("search")
    [instance] = wait("the service is registered", lambda: passing(server, "search-http"))
    orphan = instance["Service"]

    worker.stop("nomad")
    worker.run("kill", alloc_file(worker, alloc, "main/local/pid").read_text().strip())
    server.nomad.put(f"/v1/node/{alloc['NodeID']}/purge")
    lost = f"/v1/allocation/{alloc['ID']}"
    wait("the allocation is lost", lambda: server.nomad.get(lost)["ClientStatus"] == "lost")
    wait(
        "the dead instance passes beside the new", lambda: len(passing(server, "search-http")) == 2
    )
    probe = ["curl", "-s", f"http://{orphan['Address']}:{orphan['Port']}"]
    wait("its port refuses connections", lambda: server.run(*probe, check=False).returncode == 7)
    wait_consul_green(server)
    mentions = ["search-http", alloc["ID"][:8], "worker-1"]
    yield Broken(server, rule="service-orphaned", mentions=mentions)

    def forgotten():
        server.nomad.put("/v1/system/gc")
        return all(found["ID"] != alloc["ID"] for found in server.nomad.get("/v1/allocations"))

    wait("Nomad has forgotten the allocation", forgotten)
    wait("the dead instance still passes", lambda: len(passing(server, "search-http")) == 2)
    yield Broken(server, rule="service-orphaned", mentions=mentions)

    follow(server)
    wait("one instance is left", lambda: len(passing(server, "search-http")) == 1)
    yield Healthy(server)

    restored = {"Node": "old-worker", "Address": "10.0.0.99", "Service": orphan}
    server.consul.put("/v1/catalog/register", restored)
    wait("the catalog has the entry", lambda: len(passing(server, "search-http")) == 2)
    yield Broken(server, rule="service-orphaned", mentions=["old-worker", "no Consul agent"])
    follow(server)
    assert len(passing(server, "search-http")) == 1
