"""Tasks run, but listen on loopback, on another port, only for UDP, or not at all.

Last, a task listens where it should, and the node's firewall has lost the rule that forwards to it.
"""

from harness.api import wait
from harness.report import Operator, expect, unmentioned
from harness.stages import Broken, Claim, Exactly, Fault, Healthy, let_settle
from kit import docker
from kit.hcl import block
from kit.jobs import bridge, command, job, listen, port
from kit.probes import current_alloc, host_port, only_failing_check, wait_all_well, wait_running
from kit.tasks import fetches, service

CONTAINERS = True
RULE = "task-listens-elsewhere"
IN_NOMAD = 'provider = "nomad"'
TCP_CHECK = block("check", 'type = "tcp"', 'interval = "1s"', 'timeout = "2s"')
UDP = command("socat", "-u", "UDP-RECV:${NOMAD_PORT_http}", "/dev/null")
HUNG = command("python3", "-c", "import signal; signal.pause()")


def published(name, listens, to):
    task = docker.container(docker.serve(listens), 'ports = ["http"]')
    return job(name, group=port("http", f"to = {to}") + service(name), task=task)


def bridged(address):
    group = bridge(block('port "http"', "to = 8080")) + service("bridged")
    return job("bridged", group=group, task=listen("8080", address))


def on_host(name, task, *settings, to="", check=""):
    return job(name, group=port("http", to) + service(name, *settings, check=check), task=task)


# For each job: the broken version, the facts that nclu must give, and the sound version.
JOBS = {
    "notes": (
        published("notes", "127.0.0.1:5230", 5230),
        ["127.0.0.1:5230", "0.0.0.0"],
        published("notes", "0.0.0.0:5230", 5230),
    ),
    "recipes": (published("recipes", 9925, 8080), ["to = 9925"], published("recipes", 9925, 9925)),
    "bridged": (bridged("127.0.0.1"), ["127.0.0.1:8080"], bridged("0.0.0.0")),
    "local": (
        on_host("local", listen(address="127.0.0.1"), check=None),
        ["NOMAD_IP_http"],
        on_host("local", listen(address="${NOMAD_IP_http}"), check=None),
    ),
    "catalog": (
        on_host("catalog", listen("8731"), IN_NOMAD),
        ["static = 8731"],
        on_host("catalog", listen(), IN_NOMAD),
    ),
    "mapped": (
        on_host("mapped", listen(), to="to = 8732"),
        ["`to`", "8732"],
        on_host("mapped", listen(), to="static = 8732"),
    ),
    "syslog": (
        on_host("syslog", UDP, TCP_CHECK, check=None),
        ["UDP"],
        on_host("syslog", UDP, check=None),
    ),
    "hung": (on_host("hung", HUNG, check=None), [], on_host("hung", listen(), check=None)),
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
    for name, (broken, _, _) in JOBS.items():
        host.submit(name, broken)
    wait("every job runs", lambda: all(host.allocs(name) for name in JOBS))
    wait("an app answers on its own port", lambda: fetches(host, host.ip, 8731))
    let_settle()
    faults = [
        Fault([RULE if facts else "service-not-listening"], [f'"{name}"', *facts])
        for name, (_, facts, _) in JOBS.items()
    ]
    yield Exactly(host, faults)
    yield Claim(host, names_the_node)

    for name, (_, _, sound) in JOBS.items():
        host.submit(name, sound)
    for name in JOBS:
        wait_running(host, name)
    wait_all_well(host)
    let_settle()
    yield Healthy(host)

    for name in {*JOBS, "name-only"} - {"bridged"}:
        host.run("nomad", "job", "stop", "-detach", "-purge", name)
    wait_all_well(host)
    host.run("iptables", "-t", "nat", "-F", "CNI-HOSTPORT-DNAT")
    only_failing_check(host, "bridged")
    assert not fetches(host, *host_port(host, current_alloc(host, "bridged"), "http"))
    yield Broken(host, rule="check-address-mismatch", mentions=["0.0.0.0:8080", "iptables"])
