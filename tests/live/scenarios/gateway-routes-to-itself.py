"""An application's own service is declared an ingress gateway, and routes to its own name.

That name has no sidecar, so the listener has no backend. No job runs the gateways: they and their
config entries are written through Consul's API. Nothing forwards traffic.
"""

from harness.api import wait
from harness.stages import Broken, Healthy
from kit.agents import CONSUL_MESH, single
from kit.hcl import block
from kit.jobs import bridge, job, listen
from kit.mesh import connect_job
from kit.probes import current_alloc, host_port, reaches, wait_all_well

LISTENER = 889


def server_job(name, *port_settings):
    return job(name, group=bridge(block('port "http"', *port_settings)), task=listen())


def register_gateway(host, name, port, target):
    listener = {"Port": LISTENER, "Protocol": "tcp", "Services": [{"Name": target}]}
    gateway = {"Kind": "ingress-gateway", "Name": name}
    host.consul.put("/v1/config", gateway | {"Listeners": [listener]})
    host.consul.put("/v1/agent/service/register", gateway | {"Address": host.ip, "Port": port})

    def routed():
        instances = host.consul.get(f"/v1/health/ingress/{target}")
        return name in [instance["Service"]["Service"] for instance in instances]

    wait(f"Consul lists {name} as a gateway to {target}", routed)


def play(cluster):
    host = single(cluster, consul=CONSUL_MESH)
    host.submit("orders", server_job("orders"))
    _, port = host_port(host, current_alloc(host, "orders"), "http")
    register_gateway(host, "orders", port, target="orders")
    wait("the application answers on its dynamic port", lambda: reaches(host, host.ip, port))
    wait_all_well(host)
    assert host.consul.get("/v1/health/connect/orders") == []
    assert not reaches(host, host.ip, LISTENER)
    yield Broken(host, rule="gateway-no-backend", mentions=["orders", str(LISTENER)])

    # The config entry of "orders" stays behind, and routes nothing without its gateway.
    host.consul.put("/v1/agent/service/deregister/orders")
    host.submit("orders", connect_job("orders"))
    host.submit("edge", server_job("edge", f"static = {LISTENER}"))
    register_gateway(host, "edge", LISTENER, target="orders")
    wait("the listener has a backend", lambda: host.consul.get("/v1/health/connect/orders?passing"))
    wait("the listener's port is open", lambda: reaches(host, host.ip, LISTENER))
    wait_all_well(host)
    yield Healthy(host)
