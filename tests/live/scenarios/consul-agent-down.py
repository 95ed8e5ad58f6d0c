"""A worker's Consul agent dies, and later is stopped gracefully. Nomad keeps the node ready."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import add_server, add_worker
from kit.probes import passing, wait_all_well, wait_deployed
from kit.proxy import backend_job

FOLLOWS = ["consul-agent-down"]
RULE = "consul-agent-down"


def play(cluster):
    server = add_server(cluster, consul="")
    worker = add_worker(cluster, consul="")
    server.submit("shop", backend_job())
    wait_deployed(server, "shop")

    worker.stop("consul")
    wait("the service has no passing instance", lambda: not passing(server, "orders-api"))
    yield Broken(server, rule=RULE, mentions=["worker-1", "orders-api", "serfHealth"])

    follow(server)
    wait("the service is back", lambda: passing(server, "orders-api"))
    wait_all_well(server)
    yield Healthy(server)

    worker.run("consul", "leave")
    wait("the node has left", lambda: not server.consul.get("/v1/catalog/node/worker-1"))
    yield Broken(server, rule=RULE, mentions=["worker-1", "orders-api"])

    wait("the agent has ended", lambda: not worker.is_running("consul"))
    follow(server)
    wait("the service is back", lambda: passing(server, "orders-api"))
    wait_all_well(server)
    yield Healthy(server)
