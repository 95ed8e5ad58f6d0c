"""A worker has network_interface = "lo", so its services are advertised at 127.0.0.1.

The check runs on the same worker and passes. No other machine can reach the service.
"""

from harness.api import wait
from harness.stages import Broken, Healthy
from kit.agents import add_server, add_worker, node
from kit.probes import passing, reaches, replace_alloc, wait_all_well
from kit.proxy import backend_job

NETWORK = """
    client {
      network_interface = "%s"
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
    worker = add_worker(cluster, nomad=NETWORK % "lo", consul="")
    server.submit("shop", backend_job())

    port = advertised_at(server, "127.0.0.1")
    wait_all_well(server)
    assert reaches(worker, "127.0.0.1", port) and not reaches(server, "127.0.0.1", port)
    rule = "service-loopback-address"
    yield Broken(server, rule=rule, mentions=["orders-api", "127.0.0.1", "worker-1"])
    yield Broken(worker, rule=rule, mentions=["orders-api", "127.0.0.1", "network_interface"])

    def node_address():
        return node(server, worker.name)["Attributes"]["unique.network.ip-address"]

    worker.write("/etc/nomad.d/site.hcl", NETWORK % "eth0")
    worker.start_nomad()
    wait("the worker offers its real address", lambda: node_address() == worker.ip)
    replace_alloc(server, "shop")  # a running allocation keeps the address it was given
    port = advertised_at(server, worker.ip)
    wait_all_well(server)
    assert reaches(server, worker.ip, port)
    yield Healthy(server)
    yield Healthy(worker)
