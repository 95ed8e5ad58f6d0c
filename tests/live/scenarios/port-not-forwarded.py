"""Containers listen where they should, but the host's port does not lead to them."""

from harness.api import wait
from harness.follow import follow
from harness.report import expect, rules
from harness.stages import Claim, Exactly, Fault, Healthy, let_settle
from kit import docker
from kit.hcl import block
from kit.jobs import IDLE, bridge, job, port
from kit.probes import current_alloc, host_port, wait_all_well, wait_running
from kit.tasks import fetches, service

FOLLOWS = ["address-mode-unusable", "port-not-forwarded"]
CONTAINERS = True
RULE = "port-not-forwarded"
MAPPED, BRIDGED = port("http", "to = 8080"), bridge(block('port "http"', "to = 8080"))
HELPER = block('task "helper"', IDLE, block("resources", "memory = 32"))


def app(*config):
    return docker.container(docker.serve(8080), *config)


# For each job: its group and its task.
JOBS = {
    "gallery": (MAPPED + service("gallery"), app()),
    "bookmarks": (MAPPED + service("bookmarks", check=None), app()),
    # The helper could be the one to listen on the host, so the job alone shows no fault.
    "mixed": (MAPPED + service("mixed") + HELPER, app()),
    "strayed": (BRIDGED + service("strayed"), app('network_mode = "host"')),
    "joined": (BRIDGED, app() + service("joined", 'address_mode = "driver"')),
}
# A process outside Nomad serves the port, and the job only registers it.
EXTERNAL = job(
    "external",
    group=port("http", "static = 9100") + service("external", check=None),
    task=docker.container(docker.IDLE),
)


def answers(host, name):
    return fetches(host, *host_port(host, current_alloc(host, name), "http"))


def lint_sees_it(operator):
    for name in ("gallery", "strayed"):
        group, broken = JOBS[name]
        operator.host.write("/run/draft.nomad.hcl", job(name, group=group, task=broken))
        report = operator.report("lint", "--offline", "/run/draft.nomad.hcl")
        expect(rules(report.problems) == [RULE], f"{name}: {rules(report.problems)}")


def play(cluster):
    host = docker.single(cluster, consul="")
    for name, (group, broken) in JOBS.items():
        host.submit(name, job(name, group=group, task=broken))
    fetch = ["wget", "-qO-", "http://127.0.0.1:8080/"]
    wait("every app answers inside", lambda: all(docker.inside(host, it, fetch) for it in JOBS))
    assert not any(answers(host, name) for name in JOBS if name != "joined")
    let_settle()
    faults = [
        Fault([RULE], [name, 'ports = ["http"]']) for name in ("gallery", "bookmarks", "mixed")
    ]
    faults.append(Fault([RULE], ["strayed", "network_mode"]))
    faults.append(Fault(["address-mode-unusable"], ["joined", "driver", "bridge"]))
    yield Exactly(host, faults)

    follow(host)
    host.write("/run/www/index.html", "ok")
    host.start("exporter", "python3", "-m", "http.server", "-d", "/run/www", "9100")
    host.submit("external", EXTERNAL)
    for name in JOBS:
        wait_running(host, name)
    wait_all_well(host)
    wait("every app answers", lambda: all(answers(host, name) for name in [*JOBS, "external"]))
    let_settle()
    yield Healthy(host)
    yield Claim(host, lint_sees_it)
