"""There is room for every allocation, but the replacements would not start, or would come late.

All jobs start on worker-1. worker-3 is ineligible, and is in the same rack as worker-1.
"""

import json

from harness.api import wait
from harness.follow import follow
from harness.report import expect, rules
from harness.stages import Claim, Fault, Healthy
from kit.agents import add_server, add_worker, node
from kit.hcl import block
from kit.jobs import (
    IDLE,
    NEVER_RESTART,
    addresses,
    constraint,
    http_check,
    http_service,
    job,
    port,
    shell,
    template,
)
from kit.probes import passing, wait_blocked, wait_deployed

FOLLOWS = [
    "what-if-cannot-start",
    "what-if-next-run",
    "what-if-no-place",
    "what-if-replaced-late",
    "what-if-service-lost",
]

RACK = block("client", block("meta", 'rack = "a"'))
MIGRATE = block("migrate", 'min_healthy_time = "1s"')
DISCONNECT = block("disconnect", 'lost_after = "1h"')
STAYS = constraint("node.unique.name", "worker-2")
NOOP = 'change_mode = "noop"'
NEXT = "/etc/next/grow.nomad.hcl"
DRAIN, LOSE = ["what-if", "drain", "worker-1"], ["what-if", "lose", "worker-1"]
CANNOT_START = ["what-if-cannot-start"]


def moving(name, *group, **settings):
    return job(name, group="\n".join([MIGRATE, *group]), **settings)


def reading(name, text):
    return moving(name, task=IDLE + template(text, NOOP))


def variable(name):
    return '{{ with nomadVar "nomad/jobs/' + name + '" }}{{ .word }}{{ end }}'


def reports(args, *faults, spared=()):
    """These problems, and none about the `spared` jobs, both live and from a snapshot."""

    def test(operator):
        operator.snapshot()
        for source in ([], ["--from", "/run/snapshots/cluster.json"]):
            problems = operator.report(*args, *source).problems
            for fault in faults:
                fault.expect_in(problems)
            subjects = json.dumps([found["subjects"] for found in problems])
            named = [name for name in spared if f'"{name}"' in subjects]
            expect(not named, f"{named} are named in {rules(problems)}")

    return test


def play(cluster):
    server = add_server(cluster, consul="")
    first = add_worker(cluster, "worker-1", RACK, consul="")
    second = add_worker(cluster, "worker-2", consul="")
    third = add_worker(cluster, "worker-3", RACK, consul="")

    def allow(switch, host):
        server.run("nomad", "node", "eligibility", switch, node(server, host.name)["ID"])

    allow("-disable", second)
    allow("-disable", third)
    server.run("consul", "kv", "put", "app/mode", "fast")
    for name in ("vars", "kept"):
        server.run("nomad", "var", "put", f"nomad/jobs/{name}", "word=x")
    slowly = block("reschedule", 'delay = "30m"', 'delay_function = "constant"')
    jobs = {
        "vars": reading("vars", variable("vars")),
        "kept": reading("kept", variable("kept")),
        "keys": reading("keys", '{{ key "app/mode" }}'),
        "crash": moving("crash", count=2),
        "pair": moving("pair", count=2, update="canary = 1"),
        "single": moving("single", update="canary = 1"),
        "never": moving(
            "never", DISCONNECT, block("reschedule", "attempts = 0", "unlimited = false")
        ),
        "slow": moving("slow", DISCONNECT, slowly),
        "soon": moving("soon", DISCONNECT),
        "edge": moving(
            "edge",
            port("http", "static = 8443"),
            block("service", 'name = "edge"', 'port = "http"'),
        ),
    }
    for name, spec in jobs.items():
        server.submit(name, spec)
    at_night = block("periodic", 'crons = ["0 3 29 2 *"]')
    in_rack = constraint("meta.rack", "a")
    server.submit("nightly", job("nightly", kind="batch", top=at_night, group=in_rack))
    server.submit("anywhere", job("anywhere", kind="batch", top=at_night))
    wait_deployed(server, *jobs)
    allow("-enable", second)

    server.run("nomad", "var", "purge", "nomad/jobs/vars")
    server.run("consul", "kv", "delete", "app/mode")
    quickly = 'healthy_deadline = "4s"\nprogress_deadline = "6s"'
    crash = moving("crash", NEVER_RESTART, count=2, update=quickly, task=shell("exit 1"))
    server.submit("crash", crash)
    for name, count in (("pair", 2), ("single", 1)):
        server.submit(name, moving(name, count=count, update="canary = 1", resources="memory=9000"))
        wait_blocked(server, name)
    sick = http_service('name = "sick"', http_check())
    server.submit("sick", job("sick", top="priority = 20", group=STAYS + sick))
    server.submit("plain", job("plain", group=STAYS + http_service('name = "plain"')))
    uses = template(addresses("sick|any"), NOOP) + block("env", 'A = "_plain._tcp.service.consul"')
    server.submit("user", job("user", group=STAYS, task=IDLE + uses))
    wait_deployed(server, "plain", "user")
    wait("sick is registered", lambda: server.consul.get("/v1/health/service/sick"))
    wait(
        "the deployment has failed",
        lambda: server.nomad.get("/v1/job/crash/deployment")["Status"] == "failed",
    )

    nightly = Fault(["what-if-next-run"], ["nightly", "worker-3"])
    yield Claim(
        server,
        reports(
            DRAIN,
            Fault(CANNOT_START, ["nomad/jobs/vars"]),
            Fault(CANNOT_START, ["app/mode"]),
            Fault(CANNOT_START, ["crash", "nomad job revert"]),
            Fault(["what-if-no-place"], ["pair", "canary"]),
            Fault(["what-if-service-lost"], ["edge", "accept the pause"]),
            nightly,
            spared=["kept", "single", "anywhere", "never", "slow", "soon"],
        ),
    )
    late = ["what-if-replaced-late"]
    waits = [Fault(late, ["never", "lost_after"]), Fault(late, ["slow", "30 min"])]
    yield Claim(server, reports(LOSE, *waits, nightly, spared=["soon", "pair", "single"]))
    each = Fault(["what-if-node-critical"], ["worker-1", "never", "slow", "nightly"])
    yield Claim(server, reports(["what-if", "lose", "--each"], each, spared=["soon", "anywhere"]))
    for name in ("sick", "plain"):
        used = Fault(["what-if-user-affected"], [name, "user"])
        yield Claim(server, reports(["what-if", "stop", name], used))

    blanks = {"<KEY>": "word", "<VALUE>": "x"}
    follow(server, *CANNOT_START, "what-if-no-place", args=DRAIN, blanks=blanks, check=False)
    follow(server, *late, args=LOSE, check=False)
    wait_deployed(server, "crash", "pair", "never", "slow")
    yield Claim(server, reports(LOSE, spared=["never", "slow"]))

    second.stop("consul")
    wait("Consul misses worker-2", lambda: not passing(server, "plain"))
    yield Claim(server, reports(DRAIN, Fault(CANNOT_START, ["keys", "worker-2"]), spared=["vars"]))
    follow(server, *CANNOT_START, about="keys", args=DRAIN, check=False)
    wait("worker-2 is back", lambda: passing(server, "plain"))

    follow(server, "what-if-next-run", args=DRAIN, check=False)
    follow(server, "what-if-service-lost", args=DRAIN)
    yield Healthy(server, args=DRAIN)
    server.run("nomad", "node", "drain", "-enable", "-yes", node(server, first.name)["ID"])
    for name, count in {"vars": 1, "keys": 1, "crash": 2, "pair": 2, "edge": 2}.items():
        wait(f"{name} runs", lambda name=name, count=count: len(server.allocs(name)) == count)

    server.run("nomad", "operator", "scheduler", "set-config", "-preempt-service-scheduler=true")
    server.submit(
        "filler", job("filler", top="priority = 20", group=STAYS, resources="memory=3000")
    )
    wait_deployed(server, "filler")
    server.write(NEXT, job("grow", top="priority = 80", group=STAYS, resources="memory = 2000"))
    plan = server.run("nomad", "job", "plan", NEXT, check=False).stdout
    assert "Preemptions" in plan and "filler" in plan, plan

    def names_the_evicted_job(operator):
        problems = operator.report("lint", NEXT).problems
        Fault(["resources-exhausted"], ["evict", "filler"]).expect_in(problems)
        expect([it["severity"] for it in problems] == ["warning"], f"reported: {rules(problems)}")

    yield Claim(server, names_the_evicted_job)
