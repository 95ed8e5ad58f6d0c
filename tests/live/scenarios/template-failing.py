"""A template fails or restarts its task.

In turn: a query with invalid syntax, a field that the data does not have, a Vault secret in a task
with no vault block, a computed key that does not exist, and a key that keeps changing.
"""

import time

from harness.api import wait
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import IDLE, addresses, job, template
from kit.probes import newest_alloc, wait_consul_green, wait_deployed, wait_template_blocked

NO_RESCHEDULE = block("reschedule", "attempts = 0", "unlimited = false")
AT_ONCE = 'splay = "0s"'


def play(cluster):
    host = single(cluster, consul="")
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

    submit('{{ range service "consul" }}{{ .Adress }}{{ end }}')
    wait_killed("Adress")
    yield Broken(host, rule="template-query-invalid", mentions=["Adress"])

    submit('{{ with secret "kv/app/db" }}{{ .Data.password }}{{ end }}')
    wait_template_blocked(host, "app", "vault.read(kv/app/db)")
    yield Broken(host, rule="template-secret-unreadable", mentions=["kv/app/db", "vault {"])

    submit('{{ key (printf "app/%s" (env "node.unique.name")) }}')
    wait_template_blocked(host, "app", "kv.block(app/node-1)")
    yield Broken(host, rule="template-key-missing", mentions=["app/node-1"])

    submit('{{ key "app/colour" }}', AT_ONCE)
    wait_deployed(host, "app")
    for restarts in (1, 2, 3):
        host.consul.put("/v1/kv/app/colour", str(time.time()).encode())

        def restarted(times=restarts):
            task = newest_alloc(host, "app")["TaskStates"]["main"]
            return (task["Restarts"], task["State"]) == (times, "running")

        wait(f"the task has restarted {restarts} times", restarted)
    yield Broken(host, rule="template-restart-storm", mentions=["app/colour", "change_mode"])

    submit('{{ key "app/colour" }}', 'change_mode = "noop"')
    wait_deployed(host, "app")
    yield Healthy(host)
