"""A Consul client on a host without Nomad joins through the wrong gossip port, and later stops.

Through the WAN port it finds its server and registers its service, but never becomes a member.
"""

from harness.follow import follow
from harness.report import expect
from harness.stages import Blind, Broken, Claim, Healthy
from kit.agents import consul_client, consul_server, start_consul
from kit.consul_cluster import add_laptop
from kit.hcl import block
from kit.joining import leave, restart, stops_at, wait_alive

FOLLOWS = ["agent-not-running", "join-address-wrong"]
PAY = block("service", 'name = "pay"', "port = 80")
EXTERNAL = {
    "ID": "40e4a748-2192-161a-0510-9bf59fe950b5",
    "Node": "billing-db",
    "Address": "10.0.0.99",
    "Service": {"Service": "billing-db", "Port": 5432},
}


def names_consul(operator):
    report = operator.report("doctor")
    report.expect_code(3)
    gaps = str(report.body["not_checked"])
    expect("Consul at" in gaps and "Nomad at" not in gaps, gaps)


def play(cluster):
    server, worker = cluster.host("node-1"), cluster.host("worker-1")
    start_consul(server, consul_server(server))
    laptop, settings = add_laptop(cluster), consul_client(worker, server) + PAY
    server.consul.put("/v1/catalog/register", EXTERNAL)

    to_wan = settings.replace(f'["{server.ip}"]', f'["{server.ip}:8302"]')
    restart(worker, "consul", to_wan, "Synced service")
    yield Broken(worker, rule="join-address-wrong", mentions=["WAN gossip port", ":8301"])
    outside = {"rule": "agent-not-joined", "mentions": [f"worker-1 ({worker.ip})"]}
    yield Broken(laptop, **outside)

    worker.stop("consul")
    yield Claim(worker, names_consul)
    yield Claim(worker, stops_at("running", worker.name, "[agent-not-running]", code=1))
    yield Broken(laptop, ["why", "pay"], **outside)
    yield Claim(laptop, stops_at("joined", worker.name, "[agent-not-joined]", code=1))
    follow(worker, "agent-not-running", args=["why", worker.name], check=False)
    follow(worker, "join-address-wrong")
    wait_alive(server, worker)

    leave(worker)
    restart(worker, "consul", settings + "ports { serf_lan = 9301 }\n", "Join cluster failed")
    yield Broken(worker, rule="join-address-wrong", mentions=["own gossip port", ":8301"])
    yield Claim(worker, stops_at("joined", worker.name, "[join-address-wrong]", code=1))
    follow(worker)
    wait_alive(server, worker)

    leave(worker)
    restart(worker, "consul", settings + "ports { http = 8599 }\n", "Synced node info")
    yield Blind(worker, mentions=["CONSUL_HTTP_ADDR=http://127.0.0.1:8599"])
    yield Healthy(worker, env={"CONSUL_HTTP_ADDR": "http://127.0.0.1:8599"})
    yield Healthy(laptop)
    yield Claim(laptop, stops_at(None, worker.name, "1 service", code=0))
