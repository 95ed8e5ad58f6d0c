"""An application's own service is declared an ingress gateway, and routes to its own name.

No sidecar stands behind that name, so the listener has no backend. The Consul in use has no ingress
config entries, which Nomad needs to run a gateway, so the gateways here are registered through the
agent API in the shape Nomad gives them. Nothing forwards traffic.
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
    listeners = {target: {"Address": "0.0.0.0", "Port": LISTENER}}
    config = {"envoy_gateway_bind_addresses": listeners, "envoy_gateway_no_default_bind": True}
    service = {"Kind": "ingress-gateway", "Name": name, "Address": host.ip, "Port": port}
    host.consul.put("/v1/agent/service/register", service | {"Proxy": {"Config": config}})

    def listed():
        entry = host.consul.get(f"/v1/catalog/service/{name}")[0]
        return (entry["ServiceKind"], entry["ServiceProxy"]["Config"]) == (
            "ingress-gateway",
            config,
        )

    wait("the catalog lists the gateway", listed)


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

    host.consul.put("/v1/agent/service/deregister/orders")
    host.submit("orders", connect_job("orders"))
    host.submit("edge", server_job("edge", f"static = {LISTENER}"))
    register_gateway(host, "edge", LISTENER, target="orders")
    wait("the listener has a backend", lambda: host.consul.get("/v1/health/connect/orders?passing"))
    wait("the listener's port is open", lambda: reaches(host, host.ip, LISTENER))
    wait_all_well(host)
    yield Healthy(host)
