"""Tasks run, but listen on loopback, on another port, or only for UDP.

Last, a task listens where it should, and the node's firewall has lost the rule that forwards to it.
"""

from harness.api import wait
from harness.follow import follow
from harness.report import Operator, expect, unmentioned
from harness.stages import Broken, Claim, Exactly, Fault, Healthy, let_settle
from kit import docker
from kit.hcl import block
from kit.jobs import bridge, command, job, listen, port
from kit.probes import (
    current_alloc,
    host_port,
    only_failing_check,
    passing,
    wait_all_well,
    wait_running,
)
from kit.tasks import fetches, service

FOLLOWS = ["check-address-mismatch", "service-not-listening", "task-listens-elsewhere"]
CONTAINERS = True
RULE = "task-listens-elsewhere"
IN_NOMAD = 'provider = "nomad"'
TCP_CHECK = block("check", 'type = "tcp"', 'interval = "1s"', 'timeout = "2s"')
UDP = command("socat", "-u", "UDP-RECV:${NOMAD_PORT_http}", "/dev/null")


def published(name, listens, to):
    task = docker.container(docker.serve(listens), 'ports = ["http"]')
    return job(name, group=port("http", f"to = {to}") + service(name), task=task)


def bridged(address):
    group = bridge(block('port "http"', "to = 8080")) + service("bridged")
    return job("bridged", group=group, task=listen("8080", address))


def on_host(name, task, *settings, to="", check=""):
    return job(name, group=port("http", to) + service(name, *settings, check=check), task=task)


# For each job: its file, and the facts that nclu must give.
JOBS = {
    "notes": (published("notes", "127.0.0.1:5230", 5230), ["127.0.0.1:5230", "0.0.0.0"]),
    "recipes": (published("recipes", 9925, 8080), ["to = 9925"]),
    "bridged": (bridged("127.0.0.1"), ["127.0.0.1:8080"]),
    "local": (on_host("local", listen(address="127.0.0.1"), check=None), ["NOMAD_IP_http"]),
    "catalog": (on_host("catalog", listen("8731"), IN_NOMAD), ["static = 8731"]),
    "mapped": (on_host("mapped", listen(), to="to = 8732"), ["`to`", "8732"]),
    "syslog": (on_host("syslog", UDP, TCP_CHECK, check=None), ["UDP"]),
}


def names_the_node(operator):
    """Without root, the sockets are out of reach, and are not listed as not checked."""
    report = Operator(operator.host, root=False).report("doctor", "--job", "notes")
    expect(not unmentioned(report.problems, ["as root on node-1"]), f"{report.problems}")
    expect(unmentioned(report.body["not_checked"], ["sockets"]), "sockets are listed")
    report.expect_code(1)


def play(cluster):
    host = docker.single(cluster, consul="")
    host.submit("name-only", job("name-only", group=port("http") + service("name", check=None)))
    for name, (broken, _) in JOBS.items():
        host.submit(name, broken)
    wait("every job runs", lambda: all(host.allocs(name) for name in JOBS))
    wait("an app answers on its own port", lambda: fetches(host, host.ip, 8731))
    let_settle()
    faults = [Fault([RULE], [f'"{name}"', *facts]) for name, (_, facts) in JOBS.items()]
    yield Exactly(host, faults)
    yield Claim(host, names_the_node)

    follow(host)
    for name in JOBS:
        wait_running(host, name)
    wait_all_well(host)
    let_settle()
    yield Healthy(host)

    follow(host, "service-not-listening", about="name-only")
    wait("the name has no port", lambda: passing(host, "name")[0]["Service"]["Port"] == 0)
    for name in {*JOBS, "name-only"} - {"bridged"}:
        host.run("nomad", "job", "stop", "-detach", "-purge", name)
    wait_all_well(host)
    host.run("iptables", "-t", "nat", "-F", "CNI-HOSTPORT-DNAT")
    only_failing_check(host, "bridged")
    assert not fetches(host, *host_port(host, current_alloc(host, "bridged"), "http"))
    yield Broken(host, rule="check-address-mismatch", mentions=["0.0.0.0:8080", "iptables"])

    follow(host)
    wait_running(host, "bridged")
    wait_all_well(host)
    assert fetches(host, *host_port(host, current_alloc(host, "bridged"), "http"))
    yield Healthy(host)
