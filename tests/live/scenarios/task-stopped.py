"""Tasks that are stopped: at their memory limit, by check_restart, by a signal, or by finishing."""

from harness.api import wait
from harness.stages import Fault
from kit import docker
from kit.failing import Case, broken, mended, submit
from kit.hcl import block
from kit.jobs import IDLE, job, port, shell, template
from kit.probes import wait_running
from kit.tasks import service, wait_event

CONTAINERS = True
ENDS = "task-ends-by-itself"
FOREGROUND = "busybox httpd -f -h /run/www -p $NOMAD_PORT_http"
RELOAD = 'change_mode = "signal"', 'change_signal = "SIGHUP"', 'splay = "0s"'
COLOUR = '{{ with nomadVar "nomad/jobs" }}{{ .colour }}{{ end }}'
MIGRATE = block('task "migrate"', shell("true"), block("resources", "memory = 32"))


def slow(grace):
    restart = block("check_restart", "limit = 2", f'grace = "{grace}"')
    registration = service("search", 'provider = "nomad"', check=restart)
    return shell(f"sleep 12; exec {FOREGROUND}") + registration


def server(script):
    return docker.container(script, 'ports = ["http"]')


def filling(megabytes):
    return docker.container(
        f"dd if=/dev/zero of=/dev/null bs={megabytes}M count=1 && exec sleep 1d"
    )


CASES = {
    "hungry": Case("task-oom-killed", ["32 MB"], filling(90), filling(1)),
    "slow-start": Case("check-restart-too-early", ["grace"], slow("6s"), slow("2m"), port("http")),
    "one-off": Case(ENDS, ["batch"], shell("true")),
    "forks": Case(
        ENDS,
        ["foreground"],
        server("httpd -h /www"),
        server(docker.serve(80)),
        port("http", "to = 80"),
    ),
    "migrates": Case(ENDS, ["prestart"], IDLE, group=MIGRATE),
}


def set_colour(host, colour):
    variable = {"Items": {"colour": colour}}
    wait("the variable is stored", lambda: host.nomad.put("/v1/var/nomad/jobs", variable))


def play(cluster):
    host = docker.single(cluster)
    host.write("/run/www/index.html", "ok")
    set_colour(host, "red")
    handling = shell("trap true HUP; while :; do sleep 3600 & wait; done")
    submit(host, "patient", slow("2m").replace('"search"', '"patient"'), port("http"))
    submit(host, "reloads", handling + template(COLOUR, *RELOAD))
    submit(host, "no-handler", IDLE + template(COLOUR, *RELOAD))
    host.submit("batch-run", job("batch-run", kind="batch", task=shell("true")))
    for name in ("patient", "reloads", "no-handler"):
        wait_running(host, name)
    set_colour(host, "blue")
    wait_event(host, "reloads", "Template re-rendered")
    wait_event(host, "no-handler", "Task started", times=2)
    yield broken(host, CASES, Fault(["task-killed-by-signal"], ["no-handler", "SIGHUP"]))

    submit(host, "no-handler", IDLE + template(COLOUR))
    wait_running(host, "no-handler")
    yield from mended(host, CASES)
