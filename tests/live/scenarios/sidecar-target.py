"""An app in the mesh listens on another port than its service names, and every check passes."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import CONSUL_MESH, single
from kit.jobs import bridge, job, listen
from kit.mesh import answers, mesh_service
from kit.probes import wait_all_well, wait_running

FOLLOWS = ["sidecar-target-elsewhere"]


def wait_app(host):
    wait_running(host, "payments")
    wait_all_well(host)
    wait("the app answers", lambda: answers(host, "payments", 9090))


def play(cluster):
    host = single(cluster, consul=CONSUL_MESH)
    group = bridge() + mesh_service("payments", "8080")
    host.submit("payments", job("payments", group=group, task=listen("9090", "127.0.0.1")))
    wait_app(host)
    assert not answers(host, "payments", 8080)
    yield Broken(host, rule="sidecar-target-elsewhere", mentions=["payments", "8080", "9090"])

    follow(host)
    wait_app(host)
    [proxy] = host.consul.get("/v1/catalog/service/payments-sidecar-proxy")
    assert proxy["ServiceProxy"]["LocalServicePort"] == 9090
    yield Healthy(host)
