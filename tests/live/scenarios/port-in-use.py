"""Tasks cannot open their ports: something else has the port, or the address is the host's."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Exactly, Fault, Healthy
from kit import docker
from kit.hcl import block
from kit.jobs import bridge, job, listen, port, shell
from kit.probes import reaches, wait_running
from kit.tasks import allocs_of_latest, fetches

FOLLOWS = ["port-in-use", "task-binds-host-address"]
CONTAINERS = True
# After two quick restarts each task waits, so that a stage finds it between two runs.
RETRIES = block("restart", "attempts = 3", 'interval = "30m"', 'delay = "1s"', 'mode = "delay"')
BRIDGED = bridge(block('port "http"', "to = 8080"))
QUIET = shell("exec python3 -m http.server -d local $NOMAD_PORT_http 2>/dev/null")
SIDECAR = block("lifecycle", 'hook = "prestart"', "sidecar = true")


def static(name, number, task, to=""):
    return job(name, group=port("http", f"static = {number}", to) + RETRIES, task=task)


def twins(first_port):
    first = block('task "first"', listen(first_port), SIDECAR, block("resources", "memory = 32"))
    second = shell("sleep 3; exec python3 -m http.server -d local 8080")
    return job("twins", group=BRIDGED + RETRIES + first, task=second)


def inside(address):
    return job("inside", group=BRIDGED + RETRIES, task=listen(address=address))


GALLERY = docker.container(docker.serve(80), 'ports = ["http"]')
JOBS = {
    "wiki": (static("wiki", 8642, listen()), ["8642", "socat"]),
    "quiet": (static("quiet", 8643, QUIET), ["8643", "socat"]),
    "gallery": (static("gallery", 8644, GALLERY, "to = 80"), ["8644", "container"]),
    "victim": (static("victim", 8645, listen()), ["8645", "squatter"]),
    "twins": (twins("8080"), ["8080", '"first"']),
}


def has_paused(host, name):
    events = allocs_of_latest(host, name)[-1]["TaskStates"]["main"]["Events"]
    return "Exceeded allowed attempts" in events[-1]["RestartReason"]


def play(cluster):
    host = docker.single(cluster)
    for number in (8642, 8643):
        host.start(f"holder-{number}", "socat", f"TCP-LISTEN:{number},fork", "/dev/null")
    host.run("docker", "run", "-d", "--name=old", "-p8644:80", docker.IMAGE, "sleep", "86400")
    host.submit("squatter", job("squatter", task=listen("8645")))
    wait(
        "the ports are taken", lambda: all(reaches(host, "127.0.0.1", n) for n in range(8642, 8646))
    )
    for name, (spec, _) in JOBS.items():
        host.submit(name, spec)
    host.submit("inside", inside("${NOMAD_IP_http}"))
    restarted = {*JOBS, "inside"} - {"gallery"}
    wait("every task has failed", lambda: all(has_paused(host, name) for name in restarted))
    docker.wait_failed_twice(host, "gallery", "address already in use")
    faults = [Fault(["port-in-use"], [f'"{name}"', *facts]) for name, (_, facts) in JOBS.items()]
    yield Exactly(host, [*faults, Fault(["task-binds-host-address"], ["inside", host.ip])])

    follow(host)
    for name in [*JOBS, "inside"]:
        wait_running(host, name)
    assert all(fetches(host, host.ip, number) for number in range(8642, 8646))

    # A bridge needs no socket on the host, so another process may have the port.
    host.start("holder-8646", "socat", "TCP-LISTEN:8646,fork", "/dev/null")
    forwarded = bridge(block('port "http"', "static = 8646"))
    host.submit("wiki", job("wiki", group=forwarded, task=listen()))
    wait_running(host, "wiki")
    yield Healthy(host)
