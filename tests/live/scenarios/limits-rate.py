"""A Consul client's `rpc_rate` is so low that the agent answers 429. Nomad has no such setting."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.joining import addresses_of, consul_worker, wait_alive

FOLLOWS = ["consul-rate-limit"]
RULE = "consul-rate-limit"


def play(cluster):
    server = single(cluster, consul="")
    worker, laptop = cluster.host("worker-1"), cluster.host("laptop")
    worker.env["NOMAD_ADDR"] = server.nomad.url
    laptop.env |= addresses_of(server, worker)

    consul_worker(worker, server, block("limits", "rpc_rate = 0.01", "rpc_max_burst = 5"), "joined")
    wait("it refuses", lambda: "429" in worker.run("consul", "kv", "get", "a", check=False).stderr)
    yield Broken(worker, rule=RULE, mentions=["rpc_rate", "0.01", "consul.hcl:", "429"])
    yield Broken(laptop, rule=RULE, mentions=["rpc_rate", worker.name])
    follow(worker)
    assert all(worker.consul.get("/v1/catalog/nodes") for _ in range(20))
    wait_alive(server, worker)
    yield Healthy(worker)
    yield Healthy(laptop)
