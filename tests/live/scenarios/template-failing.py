"""A template fails or restarts its task.

In turn: a query with invalid syntax, a field that the data does not have, a Vault secret in a task
with no vault block, a computed key that does not exist, and a key that keeps changing.
"""

import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import vault as kit
from kit.agents import single
from kit.hcl import block
from kit.jobs import IDLE, addresses, job, template
from kit.probes import (
    newest_alloc,
    rendered,
    wait_consul_green,
    wait_deployed,
    wait_template_blocked,
)

FOLLOWS = [
    "template-key-missing",
    "template-query-invalid",
    "template-restart-storm",
    "template-secret-unreadable",
]
CONDA = kit.CONDA
VAULT = block("vault", "enabled = true", 'address = "http://127.0.0.1:8200"', kit.IDENTITY)
NO_RESCHEDULE = block("reschedule", "attempts = 0", "unlimited = false")
AT_ONCE = 'splay = "0s"'


def play(cluster):
    host = single(cluster, nomad=VAULT, consul="")
    vault = kit.Vault(host)
    vault.trust(host)
    vault.set_policy(kit.path("kv/data/app/db"))
    vault.store("kv/data/app/db", "birch-Heron-5120")
    host.consul.put("/v1/kv/app/colour", b"red")
    wait_consul_green(host)

    def submit(text, *settings):
        host.submit("app", job("app", group=NO_RESCHEDULE, task=IDLE + template(text, *settings)))

    def wait_killed(words):
        def killed():
            task = newest_alloc(host, "app")["TaskStates"]["main"]
            return task["Failed"] and any(words in e["DisplayMessage"] for e in task["Events"])

        wait(f"the task is killed with {words}", killed)

    submit(addresses("consul|passing, warning"))
    wait_killed("invalid format")
    yield Broken(host, rule="template-query-invalid", mentions=["passing, warning"])
    follow(host)
    wait_deployed(host, "app")

    submit('{{ range service "consul" }}{{ .Adress }}{{ end }}')
    wait_killed("Adress")
    yield Broken(host, rule="template-query-invalid", mentions=["Adress"])
    follow(host)
    wait_deployed(host, "app")

    submit('{{ with secret "kv/app/db" }}{{ .Data.data.password }}{{ end }}')
    wait_template_blocked(host, "app", "vault.read(kv/app/db)")
    yield Broken(host, rule="template-secret-unreadable", mentions=["kv/app/db", "vault block"])
    follow(host)
    wait_deployed(host, "app")

    submit('{{ key (printf "app/%s" (env "node.unique.name")) }}')
    wait_template_blocked(host, "app", "kv.block(app/node-1)")
    yield Broken(host, rule="template-key-missing", mentions=["app/node-1"])
    follow(host, blanks={"<VALUE>": "blue"})
    wait_deployed(host, "app")

    submit('{{ key "app/colour" }}', AT_ONCE)
    wait_deployed(host, "app")
    for restarts in (1, 2, 3):
        host.consul.put("/v1/kv/app/colour", str(time.time()).encode())

        def restarted(times=restarts):
            task = newest_alloc(host, "app")["TaskStates"]["main"]
            return (task["Restarts"], task["State"]) == (times, "running")

        wait(f"the task has restarted {restarts} times", restarted)
    yield Broken(host, rule="template-restart-storm", mentions=["app/colour", "change_mode"])

    follow(host, blanks={"<SIGNAL>": "SIGCONT"})
    wait_deployed(host, "app")
    host.consul.put("/v1/kv/app/colour", b"green")
    wait("the change is rendered", lambda: "green" in rendered(host, "app"))
    assert not newest_alloc(host, "app")["TaskStates"]["main"]["Restarts"]
    yield Healthy(host)
