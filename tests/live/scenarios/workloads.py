"""Placed work goes wrong: a crash loop, a system task left dead, a check that fails a deployment.

The scenario ends with waiting canaries and a paused deployment, which are notes and not faults.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import KEEP_TRYING, NEVER_RESTART, http_check, http_service, job, shell
from kit.probes import newest_alloc, wait_deployed, wait_running

FOLLOWS = [
    "deployment-awaiting-promotion",
    "deployment-stuck",
    "service-no-passing-instances",
    "task-failing",
]
CRASH = shell("echo 'cannot read ledger.toml' >&2; exit 173")
WHILE_SPOOL_HAS_ROOM = shell("until test -e /run/spool-full; do sleep 1; done; exit 1")
WEB_SERVER = shell("touch local/ready; exec python3 -m http.server -d local $NOMAD_PORT_http")
IMPATIENT = 'healthy_deadline  = "6s"\nprogress_deadline = "8s"'


def storefront(path, release, update="", **settings):
    check = http_check(path, 'name = "accepts-orders"')
    service = http_service('name = "shop"', 'provider = "nomad"', check)
    task = WEB_SERVER + block("env", f'RELEASE = "{release}"')
    return job("storefront", group=service, task=task, update=update, **settings)


def crash_loop(host):
    def crashed_thrice():
        task = newest_alloc(host, "ledger-sync")["TaskStates"]["main"]
        return task["Restarts"] >= 3 and any(e["ExitCode"] == 173 for e in task["Events"])

    host.submit("ledger-sync", job("ledger-sync", group=KEEP_TRYING))
    wait_deployed(host, "ledger-sync")
    host.submit("ledger-sync", job("ledger-sync", group=KEEP_TRYING, task=CRASH))
    wait("the task has crashed three times", crashed_thrice)
    yield Broken(host, rule="task-failing", mentions=["ledger-sync", "173"])

    follow(host)
    wait_running(host, "ledger-sync")
    yield Healthy(host)


def system_task_left_dead(host):
    def left_dead():
        allocs = host.nomad.get("/v1/job/log-shipper/allocations")
        evals = host.nomad.get("/v1/job/log-shipper/evaluations")
        nothing_planned = all(e["Status"] == "complete" for e in evals)
        return nothing_planned and [a["ClientStatus"] for a in allocs] == ["failed"]

    spec = job("log-shipper", kind="system", group=NEVER_RESTART, task=WHILE_SPOOL_HAS_ROOM)
    host.submit("log-shipper", spec)
    wait_running(host, "log-shipper")
    host.write("/run/spool-full", "")
    wait("the allocation has failed and no other is planned", left_dead)
    host.path("/run/spool-full").unlink()  # the cause is gone, the allocation stays dead
    yield Broken(host, rule="alloc-not-replaced", mentions=["log-shipper", "node-1"])

    follow(host)
    wait_running(host, "log-shipper")
    yield Healthy(host)


def deployments(host):
    def deployment():
        return host.nomad.get("/v1/job/storefront/deployment")

    def check_fails():
        checks = host.nomad.get(
            f"/v1/client/allocation/{host.allocs('storefront')[0]['ID']}/checks"
        )
        return [check["StatusCode"] for check in checks.values()] == [404]

    def canary_waits():
        group = deployment()["TaskGroups"]["app"]
        return group["DesiredCanaries"] == group["HealthyAllocs"] == 1 and not group["Promoted"]

    host.submit("storefront", storefront("/readyz", 1, IMPATIENT))
    wait("the deployment has failed", lambda: deployment()["Status"] == "failed")
    wait("the check gets a 404", check_fails)
    yield Broken(host, mentions=["storefront", "accepts-orders|/readyz"])

    follow(host, blanks={"<PATH>": "/ready"})
    wait_running(host, "storefront")
    yield Healthy(host)

    host.submit("storefront", storefront("/ready", 3, "canary = 1"))
    wait("a healthy canary waits for promotion", canary_waits)
    yield Healthy(host, rule="deployment-awaiting-promotion", mentions=["storefront"])

    follow(host, "deployment-awaiting-promotion")
    wait_running(host, "storefront")
    yield Healthy(host)

    host.submit("storefront", storefront("/ready", 4, count=2, healthy_after="5s"))
    wait("the deployment has begun", lambda: deployment()["JobVersion"] == 3)
    paused = {"DeploymentID": deployment()["ID"], "Pause": True}
    host.nomad.put(f"/v1/deployment/pause/{paused['DeploymentID']}", paused)
    yield Healthy(host, rule="deployment-stuck", mentions=["storefront", "paused"])

    follow(host, "deployment-stuck")
    wait_deployed(host, "storefront")
    yield Healthy(host)


def play(cluster):
    host = single(cluster)
    yield from crash_loop(host)
    yield from system_task_left_dead(host)
    yield from deployments(host)
