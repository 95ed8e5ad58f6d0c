"""An app in the mesh listens on another port than its service names, and every check passes.

Later, local_service_port is wrong. Correcting only that setting does not reach the sidecar.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import CONSUL_MESH, single
from kit.hcl import block
from kit.jobs import bridge, job, listen
from kit.mesh import answers, mesh_service
from kit.probes import wait_all_well, wait_deployed, wait_running

FOLLOWS = ["sidecar-port-outdated", "sidecar-target-elsewhere"]


def wait_app(host):
    wait_running(host, "payments")
    wait_all_well(host)
    wait("the app answers", lambda: answers(host, "payments", 9090))


def submit(host, port, sidecar=""):
    group = bridge() + mesh_service("payments", port, sidecar=sidecar)
    host.submit("payments", job("payments", group=group, task=listen("9090", "127.0.0.1")))


def forwarded_ports(host):
    proxies = host.consul.get("/v1/catalog/service/payments-sidecar-proxy")
    return [proxy["ServiceProxy"]["LocalServicePort"] for proxy in proxies]


def play(cluster):
    host = single(cluster, consul=CONSUL_MESH)
    submit(host, "8080")
    wait_app(host)
    assert not answers(host, "payments", 8080)
    yield Broken(host, rule="sidecar-target-elsewhere", mentions=["payments", "8080", "9090"])

    follow(host)
    wait_app(host)
    assert forwarded_ports(host) == [9090]
    yield Healthy(host)

    submit(host, "9091", block("proxy", "local_service_port = 8080"))
    wait("the sidecar has the wrong port", lambda: forwarded_ports(host) == [8080])
    wait_deployed(host, "payments")
    submit(host, "9091", block("proxy", "local_service_port = 9090"))
    wait_deployed(host, "payments")
    assert forwarded_ports(host) == [8080]
    yield Broken(host, rule="sidecar-port-outdated", mentions=["payments", "8080", "9090"])
    follow(host)
    wait("the sidecar has the right port", lambda: forwarded_ports(host) == [9090])
