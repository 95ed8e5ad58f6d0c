"""Jobs that look healthy: passing instances hide failing ones, or a prestart task never ends."""

from harness.api import wait
from harness.follow import follow
from harness.report import expect, unmentioned
from harness.stages import Claim, Exactly, Fault, Healthy, let_settle
from kit.agents import single
from kit.hcl import block
from kit.jobs import (
    IDLE,
    REVERT_AT_ONCE,
    http_check,
    http_service,
    job,
    lifecycle_task,
    listen,
    shell,
)
from kit.probes import wait_all_well, wait_deployed

FOLLOWS = ["prestart-unfinished", "service-instances-failing"]
FAILING, STUCK = "service-instances-failing", "deployment-stuck"
HASTY = 'healthy_deadline = "8s"\nprogress_deadline = "10s"'


def web(name, service, path, group="", **settings):
    checked = http_service(f'name = "{service}"', http_check(path, 'name = "ready"'))
    task = listen() + block("env", f'CHECKED = "{path}"')  # prevents in-place updates
    return job(name, group=checked + group, task=task, **settings)


def play(cluster):
    host = single(cluster, consul="")
    chores = "".join(
        lifecycle_task(hook, hook, shell("true"), block("service", f'name = "{hook}"'))
        for hook in ("prestart", "poststop")
    )
    host.submit("blue", web("blue", "front", "/", chores))
    host.submit("shop", web("shop", "shop", "/", count=2))
    host.submit("cart", web("cart", "cart", "/"))
    unchecked = 'health_check = "task_states"'
    host.submit("green", web("green", "front", "/missing", count=2, update=unchecked))
    host.submit(
        "ledger", job("ledger", group=lifecycle_task("await-db", "prestart", IDLE), update=HASTY)
    )
    wait_deployed(host, "blue", "shop", "cart", "green")
    host.submit("shop", web("shop", "shop", "/missing", count=2, update=HASTY))
    let_settle()
    wait("shop fails", lambda: host.nomad.get("/v1/job/shop/deployment")["Status"] == "failed")
    yield Exactly(
        host,
        [
            Fault([FAILING, STUCK], ["shop", "ready", "404"]),
            Fault([FAILING], ["green", "0 of 2", "404"]),
            Fault(["prestart-unfinished", STUCK], ["ledger", "await-db"]),
        ],
    )

    def names_the_check_of_a_reverted_canary(operator):
        update = f'canary = 1\nhealthy_deadline = "10s"\n{REVERT_AT_ONCE}'
        host.submit("cart", web("cart", "cart", "/missing", update=update))
        report = operator.report("doctor", "--job", "cart", "--wait", "1m")
        report.expect_code(1)
        expect(not unmentioned(report.problems, ["ready", "404"]), f"no cause: {report.problems}")

    yield Claim(host, names_the_check_of_a_reverted_canary)

    follow(host, FAILING, "prestart-unfinished")
    wait_deployed(host, "shop", "green", "ledger")
    wait_all_well(host)
    yield Healthy(host)
