"""The agents of a machine die, and nclu reports all the consequences as one problem.

The machine's allocation is lost, the job fits nowhere else, the service has no instance, and a
proxy's template on another node renders no server.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Exactly, Fault, Healthy
from kit.agents import QUICK_HEARTBEATS, add_worker, node, single
from kit.hcl import block
from kit.jobs import constraint, http_check, http_service, job, listen
from kit.probes import wait_all_well, wait_blocked, wait_deployed
from kit.proxy import proxy_job, wait_backend_listed, wait_no_upstream

FOLLOWS = ["node-down"]
DEAD_NODE = Fault(
    ["node-down", "job-blocked", "service-no-passing-instances", "template-range-empty"],
    ["worker-1", "shop", "orders-api", "front"],
)


def play(cluster):
    host = single(cluster, nomad=QUICK_HEARTBEATS, consul="")
    host.submit("front", proxy_job('service "orders-api"'))
    wait_deployed(host, "front")
    worker = add_worker(cluster, nomad=block("client", 'node_class = "database"'), consul="")
    group = constraint("node.class", "database") + http_service('name = "orders-api"', http_check())
    host.submit("shop", job("shop", group=group, task=listen()))
    wait_backend_listed(host)
    wait_all_well(host)
    yield Healthy(host)

    worker.stop("nomad")
    worker.stop("consul")
    wait("the node is down", lambda: node(host, worker.name)["Status"] == "down")
    wait(
        "its allocation is lost",
        lambda: host.nomad.get("/v1/job/shop/allocations")[0]["ClientStatus"] == "lost",
    )
    wait_blocked(host, "shop")
    wait_no_upstream(host)
    yield Exactly(host, [DEAD_NODE])

    follow(host)
    wait_backend_listed(host)
    wait_all_well(host)
