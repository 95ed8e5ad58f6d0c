"""An application's own service is declared an ingress gateway, and routes to its own name.

That name has no sidecar, so the listener has no backend. No job runs the gateways: they and their
config entries are written through Consul's API. Nothing forwards traffic. The same and other
mistakes in job files are then fixed under `lint`.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import CONSUL_MESH, single
from kit.hcl import block
from kit.identity import lint
from kit.jobs import bridge, job, listen
from kit.mesh import connect_job, mesh_service, upstream
from kit.probes import current_alloc, host_port, reaches, wait_all_well

FOLLOWS = [
    "gateway-listener-unmapped",
    "gateway-no-backend",
    "mesh-protocol-mismatch",
    "upstream-port-taken",
]
BY_HAND = "no job runs the gateway, so nclu cannot know how it is registered"
LISTENER = 889


def server_job(name, *port_settings):
    return job(name, group=bridge(block('port "http"', *port_settings)), task=listen())


def gateway_job(name, target, protocol="tcp", ports=""):
    settings = [f"port = {LISTENER}", f'protocol = "{protocol}"']
    listener = block("listener", *settings, block("service", f'name = "{target}"'))
    connect = block("connect", block("gateway", block("ingress", listener)))
    return job(name, group=bridge(ports) + block("service", f'name = "{name}"', connect))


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

    mapped = block('port "in"', "static = 8890", f"to = {LISTENER}")
    caller = mesh_service("cart", "9191", sidecar=upstream("orders", 9191))
    drafts = {
        "gateway-no-backend": gateway_job("cart", "cart", ports=mapped),
        "gateway-listener-unmapped": gateway_job("cart", "orders"),
        "mesh-protocol-mismatch": gateway_job("cart", "orders", "http", mapped),
        "upstream-port-taken": job("cart", group=bridge() + caller),
    }
    host.run("nomad", "job", "stop", "-purge", "edge")  # it holds the listener's port
    for rule, jobspec in drafts.items():
        args = lint(host, "cart", jobspec)
        follow(host, rule, args=args, blanks={"<PORT>": "8080"}, check=False)
        host.run("nomad", "job", "validate", args[-1])
        yield Healthy(host, args=[*args, "--select", rule])
