"""A worker has network_interface = "lo", so its services are advertised at 127.0.0.1.

The check runs on the same worker and passes. No other machine can reach the service.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import add_server, add_worker
from kit.probes import passing, reaches, wait_all_well
from kit.proxy import backend_job

FOLLOWS = ["service-loopback-address"]
ON_LOOPBACK = """
    client {
      network_interface = "lo"
    }
"""


def advertised_at(host, address):
    """Waits until the one passing instance has this address, and returns its port."""

    def port():
        instances = [entry["Service"] for entry in passing(host, "orders-api")]
        return [i["Address"] for i in instances] == [address] and instances[0]["Port"]

    return wait(f"the service is advertised at {address}", port)


def play(cluster):
    server = add_server(cluster, consul="")
    worker = add_worker(cluster, nomad=ON_LOOPBACK, consul="")
    server.submit("shop", backend_job())

    port = advertised_at(server, "127.0.0.1")
    wait_all_well(server)
    assert reaches(worker, "127.0.0.1", port) and not reaches(server, "127.0.0.1", port)
    rule = "service-loopback-address"
    yield Broken(server, rule=rule, mentions=["orders-api", "127.0.0.1", "worker-1"])
    yield Broken(worker, rule=rule, mentions=["orders-api", "127.0.0.1", "network_interface"])

    follow(worker)
    port = advertised_at(server, worker.ip)
    wait_all_well(server)
    assert reaches(server, worker.ip, port)
    yield Healthy(server)
    yield Healthy(worker)
