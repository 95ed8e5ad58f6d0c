"""Mistakes in a task that the job file shows: what `lint --offline` says, and what Nomad does.

The servers accept each file. The task then fails to start, or is never placed.
"""

from functools import partial

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import docker
from kit.failing import fix_job, submit, wait_failed
from kit.hcl import block
from kit.jobs import IDLE, SLEEP, template
from kit.probes import wait_running

CONTAINERS = True
FOLLOWS = [
    "job-driver-unknown",
    "job-signal-unknown",
    "task-config-invalid",
    "template-query-invalid",
]
FAILING = {
    "no-image": (
        "task-config-invalid",
        'driver = "docker"\n' + block("config", 'args = ["sleep", "1d"]'),
    ),
    "no-command": ("task-config-invalid", 'driver = "raw_exec"'),
    "no-argument": ("template-query-invalid", IDLE + template("{{ env }}")),
}
UNPLACED = {
    "driver": ("job-driver-unknown", docker.container(docker.IDLE).replace("docker", "dokcer")),
    "signal": ("job-signal-unknown", IDLE + 'kill_signal = "SIGTREM"'),
}
SOUND = docker.container(docker.IDLE) + template('{{ "HOME" | env }}') + 'kill_signal = "SIGQUIT"'


def lint(name):
    return ["lint", "--offline", f"/etc/jobs/{name}.nomad.hcl"]


def is_unplaced(host, name):
    return any(it["FailedTGAllocs"] for it in host.nomad.get(f"/v1/job/{name}/evaluations"))


def play(cluster):
    host = docker.single(cluster)
    submit(host, "sound", SOUND)
    wait_running(host, "sound")
    yield Healthy(host, args=lint("sound"))

    for name, (_, task) in (FAILING | UNPLACED).items():
        submit(host, name, task)
    wait_failed(host, *FAILING)
    for name in UNPLACED:
        wait(f"{name} is not placed", partial(is_unplaced, host, name))
    for name, (rule, _) in (FAILING | UNPLACED).items():
        yield Broken(host, args=lint(name), rule=rule)
    for name, (rule, _) in FAILING.items():
        yield Broken(host, args=["doctor", "--job", name], rule=rule)

    host.write("/run/server", f"#!/bin/sh\n{SLEEP}\n")
    host.path("/run/server").chmod(0o755)
    blanks = {"<IMAGE>": docker.IMAGE, "<COMMAND>": "/run/server", "<ARGUMENTS>": '"HOME"'}
    for name in FAILING:
        fix_job(host, name, blanks)
    for name in UNPLACED:
        follow(host, args=lint(name))
        host.run("nomad", "job", "run", "-detach", lint(name)[-1])
    for name in FAILING | UNPLACED:
        wait_running(host, name)
