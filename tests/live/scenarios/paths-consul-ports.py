"""A Consul client joins through the wrong gossip port, and later stops, on a host without Nomad."""

from harness.report import expect
from harness.stages import Broken, Claim
from kit.agents import consul_client, single
from kit.joining import restart


def play(cluster):
    server, worker = single(cluster, consul=""), cluster.host("worker-1")
    settings = consul_client(worker, server)

    restart(worker, "consul", settings + "\nports { serf_lan = 9301 }\n", "Join cluster failed")
    yield Broken(worker, rule="join-address-wrong", mentions=["own gossip port", ":8301"])

    to_wan = settings.replace(f'["{server.ip}"]', f'["{server.ip}:8302"]')
    restart(worker, "consul", to_wan, "Join cluster completed")
    yield Broken(worker, rule="join-address-wrong", mentions=["WAN gossip port", ":8301"])

    worker.stop("consul")

    def names_consul(operator):
        report = operator.report("doctor")
        report.expect_code(3)
        gaps = str(report.body["not_checked"])
        expect("Consul at" in gaps and "Nomad at" not in gaps, gaps)

    yield Claim(worker, names_consul)
