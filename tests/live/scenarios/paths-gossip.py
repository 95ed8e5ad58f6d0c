"""The gossip ports of two hosts pass only TCP, and then only UDP. Every member stays alive.

Both hosts run a Nomad server and a Consul server, so each stage has the fault twice.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Exactly, Fault, Healthy
from kit.firewall import RULES, drop, set_firewall
from kit.joining import addresses_of, consul_worker, one_of_two_servers, restart
from kit.probes import reaches

FOLLOWS = ["gossip-protocol-blocked", "join-address-wrong"]
PORTS = {"nomad": 4648, "consul": 8301}
RULE = "gossip-protocol-blocked"


def wait_repeated(host, text):
    for program in PORTS:
        wait(f"{program} logs {text!r}", lambda it=program: host.output(it).count(text) >= 3, 240)


def both(*mentions):
    return [Fault([RULE], [program, str(port), *mentions]) for program, port in PORTS.items()]


def open_ports(host):
    follow(host, about="4648", check=False)
    follow(host, about="8301")


def play(cluster):
    first, second, laptop = (cluster.host(name) for name in ("server-1", "server-2", "laptop"))
    laptop.env |= addresses_of(first, first)
    second.env["CONSUL_HTTP_ADDR"] = first.env["CONSUL_HTTP_ADDR"] = "127.0.0.1:8500"
    for program in ("consul", "nomad"):
        restart(first, program, one_of_two_servers(program, first, second))
        if program == "nomad":
            settings = one_of_two_servers(program, second, first).replace('"]', ':4647"]')
            settings += "consul { server_auto_join = false }\n"
            set_firewall(second, *drop(4648, "tcp"))  # or the first server would join this one
            restart(second, program, settings, "join failed")
            mentions = ["RPC port", f"{first.ip}:4648", "nomad.hcl:"]
            yield Broken(second, rule="join-address-wrong", mentions=mentions)
            follow(second, "join-address-wrong", check=False)
            set_firewall(second)
        else:
            restart(second, program, one_of_two_servers(program, second, first))
        api = getattr(second, program)
        wait("both vote", lambda it=api: len(it.get("/v1/status/peers")) == 2)
        wait("both are well", lambda it=api: it.get("/v1/operator/autopilot/health")["Healthy"])

    set_firewall(second, *drop(4648, "udp"), *drop(8301, "udp"))
    for host in (first, second):
        wait_repeated(host, "probes failed")
    yield Exactly(second, both("UDP", RULES))
    yield Exactly(first, both("not UDP", "server-2"))
    open_ports(second)

    set_firewall(second, *drop(4648, "tcp", chain="OUTPUT"), *drop(8301, "tcp", chain="OUTPUT"))
    for program in PORTS:
        wait("a sync fails", lambda it=program: "Push/Pull with" in second.output(it), 240)
    yield Exactly(second, both("over TCP", RULES))
    open_ports(second)
    assert all(reaches(second, first.ip, port) for port in PORTS.values())
    yield Healthy(second)
    yield Healthy(first)
    yield Healthy(laptop)

    # An agent that has never had UDP keeps its first coordinate, which any host can see.
    third = cluster.host("app-1")
    set_firewall(second)  # its fixed rules allow only the members that it had
    set_firewall(third, *drop(8301, "udp"))
    consul_worker(third, first, "")
    wait("it has a coordinate", lambda: third.name in str(first.consul.get("/v1/coordinate/nodes")))
    yield Healthy(laptop, rule=RULE, mentions=["run nclu on app-1"])
    wait("its probes fail", lambda: third.output("consul").count("probes failed") >= 3)
    follow(third)

    def is_measured():
        listed = {it["Node"]: it["Coord"] for it in first.consul.get("/v1/coordinate/nodes")}
        return any(listed[third.name]["Vec"])

    wait("its coordinate has moved", is_measured)
