"""Tasks that are stopped: at their memory limit, by check_restart, by a signal, or by finishing."""

from harness.api import wait
from harness.stages import Fault
from kit import docker
from kit.failing import Case, broken, fix_job, mended, submit, wait_failed
from kit.hcl import block
from kit.jobs import IDLE, job, port, shell, template
from kit.probes import wait_running
from kit.tasks import service, wait_event

CONTAINERS = True
FOLLOWS = [
    "check-restart-too-early",
    "task-ends-by-itself",
    "task-killed-by-signal",
    "task-oom-killed",
]
ENDS = "task-ends-by-itself"
FOREGROUND = "busybox httpd -f -h /run/www -p $NOMAD_PORT_http"
RELOAD = 'change_mode = "signal"', 'change_signal = "SIGHUP"', 'splay = "0s"'
COLOUR = '{{ with nomadVar "nomad/jobs" }}{{ .colour }}{{ end }}'
FORKS = docker.container(None, 'command = "httpd"', 'args = ["-h", "/www"]', 'ports = ["http"]')
FEW_RESTARTS = block("restart", "attempts = 1", 'delay = "1s"', 'mode = "delay"')
MIGRATE = block('task "migrate"', shell("true"), block("resources", "memory = 32"))


def slow(grace):
    restart = block("check_restart", "limit = 2", f'grace = "{grace}"')
    registration = service("search", 'provider = "nomad"', check=restart)
    return shell(f"sleep 12; exec {FOREGROUND}") + registration


def filling(megabytes):
    return docker.container(
        f"dd if=/dev/zero of=/dev/null bs={megabytes}M count=1 && exec sleep 1d"
    )


CASES = {
    "hungry": Case("task-oom-killed", ["32 MB"], filling(90)),
    "slow-start": Case("check-restart-too-early", ["grace"], slow("6s"), group=port("http")),
    "forks": Case(ENDS, ["foreground"], FORKS, {"<FLAG>": "-f"}, port("http", "to = 80")),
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
    submit(host, "one-off", shell("true"))
    host.submit("worker", job("worker", task=shell("sleep 8") + FEW_RESTARTS))
    wait_event(host, "worker", "Exceeded allowed attempts")
    wait_failed(host, "one-off")
    yield broken(
        host,
        CASES,
        Fault(["task-killed-by-signal"], ["no-handler", "SIGHUP"]),
        Fault([ENDS], ['"one-off"', "batch"]),
        Fault([ENDS], ['"worker"', "on purpose"]),
    )

    for name in ("no-handler", "one-off", "worker"):
        fix_job(host, name)
    wait_running(host, "no-handler")
    wait("the script has run once", lambda: host.allocs("one-off", "complete"))
    wait_event(host, "worker", "Task started", times=3)
    yield from mended(host, CASES)
