"""Tasks that exit on the signal that Nomad sends for a new identity, Vault token or template."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Exactly, Fault, Healthy
from kit import vault
from kit.hcl import block
from kit.jobs import IDLE, KEEP_TRYING, job, shell, template
from kit.probes import wait_running
from kit.tasks import allocs_of_latest, wait_event

CONDA = vault.CONDA
FOLLOWS = ["task-killed-by-signal"]
RULE = "task-killed-by-signal"
HANDLING = shell("trap true USR1 USR2 INT; while :; do sleep 3600 & wait; done")
COLOUR = '{{ with nomadVar "nomad/jobs" }}{{ .colour }}{{ end }}'


def signal(name):
    return 'change_mode = "signal"', f'change_signal = "{name}"'


SENDERS = {
    "identity": block(
        "identity",
        'name = "api"',
        'aud = ["api"]',
        "file = true",
        'ttl = "20s"',
        *signal("SIGUSR1"),
    ),
    "vault": block("vault", 'role = "brief"', *signal("SIGUSR2")),
    "template": template(COLOUR, 'splay = "0s"', *signal("SIGINT")),
}


def play(cluster):
    server, _, secrets = vault.start(cluster)
    secrets.role("brief", token_period="20s", token_explicit_max_ttl="20s")

    def set_colour(colour):
        variable = {"Items": {"colour": colour}}
        wait("the variable is stored", lambda: server.nomad.put("/v1/var/nomad/jobs", variable))

    set_colour("red")
    for name, sender in SENDERS.items():
        server.submit(f"{name}-dies", job(f"{name}-dies", group=KEEP_TRYING, task=IDLE + sender))
        server.submit(f"{name}-lives", job(f"{name}-lives", task=HANDLING + sender))
    wait_running(server, "template-dies")
    set_colour("blue")
    for name in SENDERS:
        wait_event(server, f"{name}-dies", "Task started", times=2)
    wait_event(server, "identity-lives", "new Identity token")
    wait_event(server, "vault-lives", "new Vault token")
    wait_event(server, "template-lives", "Template re-rendered")
    faults = {"identity": "SIGUSR1", "vault": "SIGUSR2", "template": "SIGINT"}
    yield Exactly(
        server, [Fault([RULE], [f"{it}-dies", name, f"{it} block"]) for it, name in faults.items()]
    )

    follow(server)
    set_colour("green")
    for name in SENDERS:
        wait_event(server, f"{name}-dies", "Task started", times=2)
        states = allocs_of_latest(server, f"{name}-dies")[-1]["TaskStates"]
        assert all(event["Type"] != "Signaling" for event in states["main"]["Events"])
    yield Healthy(server)
