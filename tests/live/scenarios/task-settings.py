"""Containers that one setting breaks, and two that Nomad calls running although they do not work.

The settings are a template's env and perms, cap_drop, and a command that repeats the entrypoint.
One container has lost its server to the memory limit, and one is paused.
"""

from harness.stages import Fault, Healthy, let_settle
from kit import docker
from kit.failing import Case, broken, fix_job, mended, submit
from kit.hcl import block
from kit.jobs import port, template
from kit.probes import wait_running
from kit.tasks import service, wait_stderr

CONTAINERS = True
FOLLOWS = [
    "docker-container-paused",
    "task-access-denied",
    "task-arguments-wrong",
    "task-oom-killed",
    "task-variable-missing",
]
VARIABLE, DENIED, ARGUMENTS = "task-variable-missing", "task-access-denied", "task-arguments-wrong"
SLEEPER, SHELL = f"{docker.REGISTRY}/sleeper:1", f"{docker.REGISTRY}/shell:1"
NEEDS_URL = f"set -u; echo $LEDGER_URL; exec {docker.IDLE}"
URL = "LEDGER_URL=http://10.0.0.9"
DAY = 'args = ["86400"]'
PUBLISH = 'ports = ["http"]'


def reading():
    task = docker.container(f"cat /local/app.conf && exec {docker.IDLE}")
    return 'user = "65534"\n' + task + template("port = 80", 'perms = "600"')


def chowning():
    script = f"chown 5 /www/index.html && exec {docker.IDLE}"
    return docker.container(script, 'cap_drop = ["all"]')


def served(name, check=""):
    return port("http", "to = 80") + service(name, 'provider = "nomad"', check=check)


def forking(megabytes, then="&&"):
    """The main process lives on, whatever happens to the child that becomes the server."""
    fill = f"dd if=/dev/zero of=/dev/null bs={megabytes}M count=1"
    return docker.container(f"({fill} {then} httpd -f -h /www -p 80) & {docker.IDLE}", PUBLISH)


CASES = {
    "file-only": Case(
        VARIABLE,
        ["LEDGER_URL", "env = true"],
        docker.container(NEEDS_URL) + template(URL, file="app.env"),
    ),
    "other-spelling": Case(
        VARIABLE,
        ["DATABSE_URL"],
        docker.container(f"set -u; echo $DATABASE_URL; exec {docker.IDLE}")
        + block("env", 'DATABSE_URL = "a"'),
    ),
    "closed-file": Case(DENIED, ['perms = "600"', "uid"], reading()),
    "no-capability": Case(DENIED, ["cap_drop", "chown"], chowning()),
    "repeats-image": Case(
        ARGUMENTS,
        ["entrypoint"],
        docker.container(None, 'command = "sleep"', DAY, image=SLEEPER),
    ),
}
LOOK_ALIKES = {
    "sources-file": (
        docker.container(f". /local/app.env; {NEEDS_URL}") + template(URL, file="app.env"),
    ),
    "line-for-shell": (docker.container(None, f'command = "{docker.IDLE}"', image=SHELL),),
    "survives-kill": (forking(90, then=";"), served("survives-kill")),
}


def play(cluster):
    host = docker.single(cluster)
    docker.build(host, SLEEPER, 'ENTRYPOINT ["/bin/sleep"]')
    docker.build(host, SHELL, 'ENTRYPOINT ["/bin/sh", "-c"]')
    paused = docker.container(docker.serve(80), PUBLISH), served("paused", check=None)
    for name, parts in (LOOK_ALIKES | {"paused": paused}).items():
        submit(host, name, *parts)
    for name in (*LOOK_ALIKES, "paused"):
        wait_running(host, name)
    submit(host, "lost-child", forking(90), served("lost-child"))
    submit(host, "lost-unchecked", forking(90), served("lost-unchecked", check=None))
    wait_stderr(host, "lost-child", "Killed")
    stage = broken(
        host,
        CASES,
        Fault(["docker-container-paused"], ['"paused"', "docker unpause"]),
        Fault(["task-oom-killed"], ['"lost-child"', "32 MB"]),
        Fault(["task-oom-killed"], ['"lost-unchecked"', "32 MB"]),
    )
    container = docker.container_id(host, "paused")
    try:
        host.run("docker", "pause", container)
        let_settle()
        yield stage
        fix_job(host, "paused")
    finally:
        host.run("docker", "unpause", container, check=False)  # nothing can kill a frozen process

    assert docker.inside(host, "paused", ["true"])
    for name in ("lost-child", "lost-unchecked"):
        fix_job(host, name)
        wait_running(host, name)
        assert docker.inside(host, name, ["wget", "-qO-", "http://127.0.0.1/"])
    yield from mended(host, CASES)
    yield Healthy(host, args=["lint", "/etc/jobs/line-for-shell.nomad.hcl"])
