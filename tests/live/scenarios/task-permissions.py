"""Tasks whose user may not use a directory, and tasks that the client or a plugin refuses."""

import os

from harness.api import wait
from harness.stages import Healthy
from kit import docker
from kit.failing import Case, broken, mended, submit
from kit.hcl import block
from kit.jobs import IDLE, command, template
from kit.probes import wait_running

CONTAINERS = True
FOLLOWS = ["docker-feature-disabled", "task-access-denied", "task-forbidden"]
DENIED, FORBIDDEN, DISABLED = "task-access-denied", "task-forbidden", "docker-feature-disabled"
AS_1000 = f"{docker.REGISTRY}/unprivileged:1"
VOLUMES = block(
    "client",
    *(block(f'host_volume "{name}"', f'path = "/run/data/{name}"') for name in ("root", "own")),
)
NO_SANDBOX = block(
    "client", block("template", "disable_file_sandbox = true", 'function_denylist = ["plugin"]')
)
WRITES = docker.container(f"touch /data/state && exec {docker.IDLE}", image=AS_1000)
NOBODY = 'user = "nobody"\n' + command("/bin/sleep", "86400")


def volume(source):
    return block('volume "data"', 'type = "host"', f'source = "{source}"')


def writing(*settings):
    return WRITES + block("volume_mount", 'volume = "data"', 'destination = "/data"', *settings)


def isolated(*config):
    run = 'command = "/bin/busybox"', 'args = ["sleep", "86400"]'
    return 'driver = "exec"\n' + block("config", *run, *config)


def idle(*config):
    return docker.container(docker.IDLE, *config)


CASES = {
    "locked-out": Case(DENIED, ["/run/nomad", "0700"], NOBODY),
    "image-user": Case(DENIED, ["chown 1000 /run/data/root"], writing(), group=volume("root")),
    "read-only": Case(DENIED, ["read_only"], writing("read_only = true"), group=volume("own")),
    "no-such-user": Case(DENIED, ["deploy"], 'user = "deploy"\n' + idle(), {"<USER>": "nobody"}),
    "as-root": Case(
        FORBIDDEN, ["user.denylist"], 'user = "root"\n' + isolated(), {"<USER>": "nobody"}
    ),
    "exec-capability": Case(FORBIDDEN, ["allow_caps"], isolated('cap_add = ["sys_time"]')),
    "host-template": Case(
        FORBIDDEN,
        ["disable_file_sandbox"],
        IDLE + block("template", 'source = "/etc/hostname"', 'destination = "local/name"'),
        {"<FILE>": "/etc/hostname"},
    ),
    "writes-file": Case(
        FORBIDDEN,
        ["function_denylist"],
        IDLE + template('{{ "a" | writeToFile "/run/written" "" "" "0644" }}'),
    ),
    "host-path": Case(DISABLED, ["/run/data"], idle('volumes = ["/run/data:/data"]')),
    "capability": Case(DISABLED, ["net_admin", "allow_caps"], idle('cap_add = ["net_admin"]')),
}


def play(cluster):
    host = cluster.host("node-1")
    for name in ("root", "own"):
        host.path(f"/run/data/{name}").mkdir(parents=True)
    os.chown(host.path("/run/data/own"), 1000, 1000)
    docker.single(cluster, nomad=VOLUMES, host=host)
    docker.build(host, AS_1000, "USER 1000")
    host.path("/run/nomad").chmod(0o700)

    submit(host, "own-volume", writing(), volume("own"))
    wait_running(host, "own-volume")
    yield broken(host, CASES)

    yield from mended(host, CASES)

    # The same templates are no fault on a client that allows them.
    host.write("/etc/nomad.d/templates.hcl", NO_SANDBOX)
    host.start_nomad()
    wait("the client is up", lambda: host.nomad.get("/v1/agent/health")["client"]["ok"])
    for name in ("host-template", "writes-file"):
        submit(host, name, CASES[name].task + block("meta", 'release = "2"'))
        wait_running(host, name)
    yield Healthy(host)
