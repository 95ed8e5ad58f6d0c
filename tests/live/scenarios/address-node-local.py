"""Services are advertised on a bridge of their node, and their caller moves to another node."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Exactly, Fault, Healthy
from kit import agents, docker
from kit.hcl import block
from kit.jobs import addresses, bridge, constraint, job, port, template
from kit.probes import passing, wait_all_well, wait_running
from kit.tasks import fetches, service

FOLLOWS = ["service-address-node-local"]
CONTAINERS = True
NAMES = ("shop", "cart", "search")
MAPPED, BRIDGED = port("http", "to = 8080"), bridge(block('port "http"', "to = 8080"))


def submit(host):
    driver, alloc = 'address_mode = "driver"', 'address_mode = "alloc"'

    def app(name, *more):
        task = docker.container(docker.serve(8080), *more)
        return task + service(name, driver, check=driver)

    here = constraint("node.unique.name", host.name)
    in_bridge = BRIDGED + service("cart", alloc, check=alloc)
    host.submit("shop", job("shop", top=here, group=MAPPED, task=app("shop")))
    in_named = app("search", 'network_mode = "apps"')
    host.submit("search", job("search", top=here, group=MAPPED, task=in_named))
    plain = docker.container(docker.serve(8080))
    host.submit("cart", job("cart", top=here, group=in_bridge, task=plain))
    for name in NAMES:
        wait_running(host, name)
    wait_all_well(host)


def call_from(server, host):
    upstreams = template("\n".join(map(addresses, NAMES)), 'change_mode = "noop"')
    task = docker.container(docker.IDLE) + upstreams
    server.submit("caller", job("caller", top=constraint("node.unique.name", host.name), task=task))
    wait_running(server, "caller")
    wait_all_well(server)


def reached(server, host):
    found = [passing(server, name)[0]["Service"] for name in NAMES]
    return [fetches(host, it["Address"], it["Port"]) for it in found]


def play(cluster):
    host = docker.single(cluster, consul="")
    host.run("docker", "network", "create", "apps")
    other = cluster.host("node-2")
    docker.start(other)
    docker.configure(other)
    agents.start_consul(other, agents.consul_client(other, host))
    agents.start_nomad(other, agents.nomad_client(host))
    docker.wait_driver(host, node=other.name)

    submit(host)
    call_from(host, host)
    assert all(reached(host, host))
    yield Healthy(host)

    call_from(host, other)
    assert not any(reached(host, other))
    rule = "service-address-node-local"
    yield Exactly(host, [Fault([rule], [f'"{name}"', "node-2", "address_mode"]) for name in NAMES])

    follow(host)
    wait("the other node reaches every service", lambda: all(reached(host, other)))
    yield Healthy(host)
