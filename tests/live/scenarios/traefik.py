"""A real Traefik routes to a service whose sidecar inherits the router's tags.

With `connectByDefault`, requests go through the mesh, and all is well. Without it, Traefik sends
plain requests to the sidecar's mTLS port.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import CONSUL_MESH, single
from kit.hcl import block
from kit.jobs import bridge, command, job, listen, port
from kit.mesh import mesh_service
from kit.probes import wait_all_well, wait_running
from kit.tasks import fetches

FOLLOWS = ["sidecar-inherits-router-tags"]
CONDA = [("traefik", "3.7.1")]

# A TCP router, because the stand-in for Envoy offers HTTP/2, which the shop does not speak.
TAGS = 'tags = ["traefik.enable=true", "traefik.tcp.routers.shop.rule=HostSNI(`*`)"]'
PROVIDER = ["exposedByDefault=false", "connectAware=true", "refreshInterval=1s"]


def traefik(by_default):
    settings = [*PROVIDER, f"connectByDefault={by_default}"]
    flags = [f"--providers.consulcatalog.{setting}" for setting in settings]
    native = block("connect", "native = true")
    service = block("service", 'name = "traefik"', 'port = "http"', 'task = "main"', native)
    task = command("traefik", "--entrypoints.web.address=:8080", *flags)
    group = port("http", "static = 8080") + service
    return job("traefik", group=group, task=task, resources="memory = 256")


def play(cluster):
    host = single(cluster, consul=CONSUL_MESH)
    shop = bridge() + mesh_service("shop", "9002", TAGS)
    host.submit("shop", job("shop", group=shop, task=listen("9002", "127.0.0.1")))
    host.submit("traefik", traefik("true"))
    wait("Traefik reaches the shop through the mesh", lambda: fetches(host, host.ip, 8080))
    wait_all_well(host)
    yield Healthy(
        host, args=["doctor", "--select", "sidecar-inherits-router-tags", "--fail-on", "note"]
    )
    yield Healthy(host)

    host.submit("traefik", traefik("false"))
    wait_running(host, "traefik")
    wait("requests fail", lambda: not fetches(host, host.ip, 8080))
    yield Broken(host, rule="sidecar-inherits-router-tags", mentions=["shop", "Traefik"])

    follow(host)
    wait("Traefik reaches the shop again", lambda: fetches(host, host.ip, 8080))
