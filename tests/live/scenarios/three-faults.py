"""Three unrelated faults are three problems, and each problem goes away when it is fixed."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Exactly, Fault, Healthy
from kit.agents import single
from kit.jobs import IDLE, KEEP_TRYING, job, shell, template
from kit.probes import (
    newest_alloc,
    wait_blocked,
    wait_consul_green,
    wait_deployed,
    wait_template_blocked,
)
from kit.proxy import backend_job

FOLLOWS = ["datacenter-empty", "task-failing", "template-key-missing"]
DATACENTER = Fault(["datacenter-empty"], ["invoice-api", "dc-1"])
KEY = Fault(["template-key-missing"], ["billing", "billing/database_url"])
CRASH = Fault(["task-failing"], ["ledger-sync", "173"])


def play(cluster):
    host = single(cluster, consul="")
    host.submit("shop", backend_job())
    host.submit("ledger-sync", job("ledger-sync", group=KEEP_TRYING))
    wait_deployed(host, "ledger-sync")
    host.submit("invoice-api", job("invoice-api", datacenters=["dc-1"]))
    host.submit("billing", job("billing", task=IDLE + template('{{ key "billing/database_url" }}')))
    host.submit("ledger-sync", job("ledger-sync", group=KEEP_TRYING, task=shell("exit 173")))
    wait_blocked(host, "invoice-api")
    wait_template_blocked(host, "billing", "billing/database_url")
    wait(
        "the task has crashed three times",
        lambda: newest_alloc(host, "ledger-sync")["TaskStates"]["main"]["Restarts"] >= 3,
    )
    wait_deployed(host, "shop")
    wait_consul_green(host)
    yield Exactly(host, [DATACENTER, KEY, CRASH])

    follow(host, *KEY.rules, blanks={"<VALUE>": "postgres://db/billing"})
    wait_deployed(host, "billing")
    yield Exactly(host, [DATACENTER, CRASH])

    follow(host)
    wait_deployed(host, "invoice-api", "ledger-sync")
    yield Healthy(host)
