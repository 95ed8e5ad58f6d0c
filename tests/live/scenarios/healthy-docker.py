"""An ordinary mix of jobs on Docker. Much of it looks like a fault, and none of it is.

Some ports are in no `ports` list, or have no IPv4 TCP listener, and one app logs "error".

Evidence: every check passes, every service answers, and the tasks that ended did so with 0.
"""

import re
import subprocess
import time
from pathlib import Path

from harness.api import wait
from harness.stages import SETTLE_SECONDS, Healthy
from kit import docker
from kit.hcl import block
from kit.jobs import job, port
from kit.probes import current_alloc, host_port, wait_all_well, wait_running
from kit.tasks import fetches, service, wait_stderr

CONTAINERS = True
PUBLISH = 'ports = ["http"]'
GRUMBLE = "echo 'error: /config/theme.css: no such file or directory, using the default' >&2"
UDP_IMAGE = f"{docker.REGISTRY}/echo:1"
UDP_ECHO = b"""#!/usr/bin/perl
socket(S, 2, 2, 0) and bind(S, pack("SnNx8", 2, 5007, 0)) or die $!;
send(S, $text, 0, $peer) while $peer = recv(S, $text, 512, 0);
"""
UDP_ASK = """
import socket, sys
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.settimeout(2)
udp.sendto(b"hello", (sys.argv[1], 7))
assert udp.recv(512) == b"hello"
"""


def extra(name, script, *config, lifecycle=""):
    hook = block("lifecycle", lifecycle) if lifecycle else ""
    task = docker.container(script, *config)
    return block(f'task "{name}"', task, hook, block("resources", "memory = 32"))


def plain_service(name, label):
    return block("service", f'name = "{name}"', f'port = "{label}"')


WEB = {
    # On the host's network, a port needs no publishing.
    "proxy": job(
        "proxy",
        kind="system",
        group=port("http", "static = 80") + service("proxy"),
        task=docker.container(docker.serve(80), 'network_mode = "host"'),
    ),
    "wiki": job(
        "wiki",
        group=port("http", "static = 8081", "to = 3000")
        + service("wiki")
        + extra("migrate", "touch /alloc/data/schema", lifecycle='hook = "prestart"'),
        task=docker.container(f"test -e /alloc/data/schema && {docker.serve(3000)}", PUBLISH),
    ),
    # The group maps the port. The app stays on 127.0.0.1, behind a sidecar.
    "photos": job(
        "photos",
        group=block("network", 'mode = "bridge"', block('port "http"', "to = 8080"))
        + service("photos")
        + extra(
            "front",
            "exec nc -ll -p 8080 -e nc 127.0.0.1 2342",
            lifecycle='hook = "prestart"\nsidecar = true',
        ),
        task=docker.container(docker.serve("127.0.0.1:2342")),
    ),
    # Without `to`, it is told its port. It has no check.
    "feeds": job(
        "feeds",
        group=port("http") + service("feeds", 'provider = "nomad"', check=None),
        task=docker.container(f"{GRUMBLE}; {docker.serve('0.0.0.0:$NOMAD_PORT_http')}", PUBLISH),
    ),
    # It listens on :: only, which takes IPv4 too. Another task publishes the group's other port.
    "status": job(
        "status",
        group=block("network", block('port "http"', "to = 3001"), block('port "prom"', "to = 9100"))
        + service("status")
        + plain_service("status-metrics", "prom")
        + extra("exporter", docker.serve("0.0.0.0:9100"), 'ports = ["prom"]'),
        task=docker.container(docker.serve("[::]:3001"), PUBLISH),
    ),
}
ECHO = job(
    "echo",
    group=port("udp", "static = 7", "to = 5007") + plain_service("echo", "udp"),
    task=docker.container(None, 'ports = ["udp"]', image=UDP_IMAGE),
)
BACKUP = job("backup", kind="batch", task=docker.container("tar cf /local/www.tar /www"))


def build_udp_image(host):
    """BusyBox has no UDP server, so this image borrows Perl."""
    libraries = re.findall(r"/\S+", subprocess.check_output(["ldd", "/usr/bin/perl"], text=True))
    files = {path[1:]: Path(path).read_bytes() for path in ("/usr/bin/perl", *libraries)}
    docker.build(host, UDP_IMAGE, 'CMD ["/echo"]', files=files | {"echo": UDP_ECHO})


def everything_answers(host):
    def answers(name, label="http"):
        return fetches(host, *host_port(host, current_alloc(host, name), label))

    def echoes():
        return not host.run("python3", "-c", UDP_ASK, host.ip, check=False).returncode

    wait("every web app answers", lambda: all(map(answers, WEB)) and answers("status", "prom"))
    wait("the UDP app answers", echoes)


def play(cluster):
    host = docker.single(cluster, consul="")
    build_udp_image(host)
    for name, spec in (WEB | {"echo": ECHO}).items():
        host.submit(name, spec)
        wait_running(host, name)
    wait_all_well(host)
    everything_answers(host)
    wait_stderr(host, "feeds", "error")
    host.submit("backup", BACKUP)
    wait("the backup is done", lambda: host.allocs("backup", "complete"))
    yield Healthy(host)
    yield Healthy(host, root=False)

    time.sleep(SETTLE_SECONDS)  # a false alarm may at first be only a note
    yield Healthy(host)
