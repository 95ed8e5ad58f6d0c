"""No fault: a cluster with a history.

It has a stopped job, a job with `count = 0`, a node that was drained and switched off, batch runs
that succeeded and failed, a job that was blocked once, and a deployment that failed and was
reverted.
"""

import time

from harness.api import wait
from harness.stages import Healthy, let_settle
from kit.agents import QUICK_HEARTBEATS, add_worker, node, single
from kit.hcl import block
from kit.jobs import (
    NEVER_RESTART,
    REVERT_AT_ONCE,
    http_check,
    http_service,
    job,
    listen,
    shell,
    web_job,
)
from kit.probes import wait_all_well, wait_blocked, wait_deployed

NO_RETRY = NEVER_RESTART + block("reschedule", "attempts = 0", "unlimited = false")
BACKUP = job(
    "backup",
    kind="batch",
    top=block("periodic", 'cron = "0 0 29 2 *"'),
    group=NO_RETRY,
    task=shell("test -e /etc/backup-target"),
)


def api(task):
    group = NEVER_RESTART + http_service('name = "api"', http_check())
    return job("api", group=group, update=REVERT_AT_ONCE, task=task)


def scale_in(host, worker):
    node_id = node(host, worker.name)["ID"]
    host.run("nomad", "node", "drain", "-enable", "-yes", "-deadline=20s", node_id)
    worker.stop("nomad")
    for service in worker.consul.get("/v1/agent/services"):
        worker.consul.put(f"/v1/agent/service/deregister/{service}")
    worker.run("consul", "leave")
    wait("the node is down", lambda: node(host, worker.name)["Status"] == "down")


def run_backup(host, outcome):
    host.run("nomad", "job", "periodic", "force", "-detach", "backup")

    def ended():
        allocs = host.nomad.get("/v1/allocations")
        return any(
            a["JobID"].startswith("backup/") and a["ClientStatus"] == outcome for a in allocs
        )

    wait(f"a backup is {outcome}", ended)
    time.sleep(1)  # a run's name has its launch time, in seconds


def play(cluster):
    host = single(cluster, nomad=QUICK_HEARTBEATS, consul="")
    worker = add_worker(cluster, consul="")
    host.submit("logs", job("logs", kind="system"))
    host.submit("api", api(listen()))
    host.submit("old-site", web_job("old-site", 'name = "old-site"'))
    host.submit("seasonal", web_job("seasonal", 'name = "seasonal"'))
    host.submit("reports", job("reports", resources="memory = 60000"))
    wait_blocked(host, "reports", "memory")
    host.submit("reports", job("reports"))
    wait_deployed(host, "api", "old-site", "seasonal", "reports")

    host.run("nomad", "job", "stop", "-detach", "old-site")
    host.run("nomad", "job", "scale", "-detach", "seasonal", "0")
    scale_in(host, worker)

    host.submit("backup", BACKUP)
    run_backup(host, "failed")
    host.write("/etc/backup-target", "")
    run_backup(host, "complete")

    host.submit("api", api(shell("exit 3")))
    wait("the job is reverted", lambda: host.nomad.get("/v1/job/api")["Version"] == 2)
    wait_deployed(host, "api")
    wait_all_well(host)
    let_settle()
    yield Healthy(host)
