"""Everything that can change does, and `nclu changes` lists it. Two releases are bad.

Nomad reverts the first release by itself. The second stays, and its only clue is what changed.
"""

from harness.api import wait
from harness.follow import follow
from harness.host import NOMAD_BASE_FILE
from harness.report import expect, unmentioned
from harness.stages import Broken, Claim, Healthy
from kit.agents import CONSUL_MESH, add_worker, node, nomad_client, single
from kit.hcl import block
from kit.jobs import NEVER_RESTART, REVERT_AT_ONCE, SLEEP, constraint, job, shell
from kit.probes import wait_blocked, wait_deployed, wait_running

FOLLOWS = ["constraint-unsatisfied", "task-failing"]
SECRETS = OLD_PASSWORD, NEW_PASSWORD, VARIABLE = ["lime-Harbor-55", "rust-Meadow-80", "teal-Quay-7"]
BEFORE, AFTER = "/run/before.json", "/run/after.json"
SOON = block("reschedule", 'delay = "5s"', 'delay_function = "constant"', "unlimited = true")
OLDER_NOMAD = "1.7.7"


def tickets(script=SLEEP, password=OLD_PASSWORD, update=REVERT_AT_ONCE, top=""):
    task = shell(script) + block("env", f'DB_PASSWORD = "{password}"')
    service = block("service", 'name = "tickets"', 'provider = "nomad"')
    return job("tickets", top=top, group=NEVER_RESTART + SOON + service, task=task, update=update)


def rack(name):
    return block("client", block("meta", f'rack = "{name}"'))


def expect_rows(report, table, rows):
    """Each row is a kind, and the facts that one entry of that kind must have."""
    report.expect_code(0)
    for kind, *facts in rows:
        of_kind = [entry for entry in report.body[table] if entry["kind"] == kind]
        is_listed = any(not unmentioned(entry, facts) for entry in of_kind)
        expect(is_listed, f"no {kind} row has {facts}: {of_kind}")


def reverted_release(host):
    def wait_fails_until_the_job_is_run_again(operator):
        report = operator.report("doctor", "--job", "tickets", "--wait", "1m")
        report.expect_code(1)
        missing = unmentioned(report.problems, ["version 1", "78", "config.args"])
        expect(not missing, f"no {missing}: {report.problems}")
        host.submit("tickets", tickets())
        operator.report("doctor", "--job", "tickets", "--wait", "1m").expect_code(0)

    host.submit("tickets", tickets("exit 78", NEW_PASSWORD))
    wait("the job is reverted", lambda: host.nomad.get("/v1/job/tickets")["Version"] == 2)
    wait_deployed(host, "tickets")
    wait_running(host, "tickets")
    facts = ["tickets", "Exit Code: 78", "exit 78", "DB_PASSWORD"]
    yield Healthy(host, rule="deployment-reverted", mentions=facts, secrets=SECRETS)
    yield Claim(host, wait_fails_until_the_job_is_run_again, secrets=SECRETS)


def release_that_stays(host):
    host.submit("tickets", tickets("exit 79", update='progress_deadline = "0s"'))
    wait("it fails", lambda: host.nomad.get("/v1/job/tickets/deployment")["Status"] == "failed")
    facts = ["exit 79", "exec sleep", "nomad job revert -detach tickets 2"]
    yield Broken(host, rule="task-failing", mentions=facts, secrets=SECRETS)
    follow(host)
    wait_deployed(host, "tickets")


def setting_at_fault(host):
    def blames_the_constraint(operator):
        [finding] = operator.report("doctor", "--settle", "0s").problems
        [change] = [it for it in finding["changed"] if it["subject"]["kind"] == "job"]
        blamed = [field["path"] for field in change["fields"] if field["at_fault"]]
        expect(blamed == ["Constraints/0"] and change["just_before"], f"blamed: {change}")
        expect(finding["since"] and change["revert"], f"no time or no revert: {finding}")

    host.submit("search", job("search"))
    wait_deployed(host, "search")
    host.submit("search", job("search", top="priority = 60\n" + constraint("meta.rack", "z9")))
    wait_blocked(host, "search")
    yield Claim(host, blames_the_constraint)
    follow(host)
    wait_deployed(host, "search")


def change_everything(cluster, host, worker):
    host.run("nomad", "job", "scale", "-detach", "tickets", "2")
    host.run("nomad", "job", "stop", "-detach", "idle")
    host.run("nomad", "job", "stop", "-detach", "-purge", "gone")
    host.run("nomad", "var", "put", "-force", "nomad/jobs/tickets", f"key={VARIABLE}")
    host.run("nomad", "var", "purge", "old")
    host.run("nomad", "operator", "scheduler", "set-config", "-scheduler-algorithm=spread")
    host.run("consul", "intention", "create", "-replace", "-deny", "web", "db")
    host.run("consul", "services", "register", "-name=db", "-tag=primary")
    host.run("consul", "services", "register", "-name=cache")
    wait_deployed(host, "tickets")

    host.write("/etc/nomad.d/site.hcl", block("client", 'gc_interval = "3m"'))
    host.start_nomad()
    worker.write("/etc/nomad.d/site.hcl", rack("b2"))
    worker.start_nomad()
    wait("the worker has moved", lambda: node(host, "worker-1")["Meta"]["rack"] == "b2")
    host.run("nomad", "node", "eligibility", "-enable", node(host, "worker-1")["ID"])
    add_worker(cluster, "worker-2", consul="")
    wait("Consul has the service", lambda: host.consul.get("/v1/catalog/service/cache"))


def lists_everything(operator):
    operator.nclu("snapshot", AFTER)
    for source in ([], ["--from", AFTER]):
        report = operator.report("changes", "--against", BEFORE, "--since", "1h", *source)
        expect_rows(report, "changes", TIMELINE)
        expect_rows(report, "differences", DIFFERENCES)
    of_job = operator.report("changes", "tickets")
    expect_rows(of_job, "changes", [row for row in TIMELINE if "tickets" in row[1]])
    expect(unmentioned(of_job.body["changes"], ["idle"]), "another job is listed")
    same = operator.report("changes", "--against", AFTER, "--from", AFTER)
    expect(same.body["differences"] == [], f"a snapshot differs from itself: {same.body}")


TIMELINE = [
    ["version", "tickets", "version 1", "exit 78", "DB_PASSWORD"],
    ["version", "idle", "stopped"],
    ["deployment", "tickets", "rolling back to job version 0"],
    ["revert", "tickets", "Nomad's revert to version 0"],
    ["revert", "tickets", "version 4", "version 2"],
    ["scaling", "tickets", "from 1 to 2"],
    ["variable", "nomad/jobs/tickets", "changed"],
    ["node", "worker-1", "marked as eligible"],
    ["agent", "node-1", "started"],
    ["upgrade", "worker-1", OLDER_NOMAD],
    ["config", "/etc/nomad.d/site.hcl"],
    ["leader", "Nomad"],
]
DIFFERENCES = [
    ["job", "gone", "exists"],
    ["variable", "old", "exists"],
    ["node", "worker-2", "exists"],
    ["node", "worker-1", "version", OLDER_NOMAD],
    ["meta", "worker-1", "rack", "a1", "b2"],
    ["attribute", "worker-1"],
    ["agent", "Consul on worker-2", "exists"],
    ["agent-config", "client.gc_interval"],
    ["config-file", "client.gc_interval", "3m"],
    ["scheduler", "scheduler_algorithm", "binpack", "spread"],
    ["service", "Nomad service tickets", "instances"],
    ["service", "cache", "exists"],
    ["service", "db", "tag primary"],
    ["intention", "web => db", "allow", "deny"],
]


def play(cluster):
    host = single(cluster, consul=CONSUL_MESH)
    worker = cluster.host("worker-1")
    worker.write("/etc/nomad.d/nomad.hcl", nomad_client(host))
    worker.write("/etc/nomad.d/site.hcl", rack("a1"))
    configs = [f"-config={path}" for path in (NOMAD_BASE_FILE, "/etc/nomad.d")]
    worker.start("nomad", "older-nomad", "agent", *configs)
    host.wait_nodes(2)
    host.run("nomad", "node", "eligibility", "-disable", node(host, "worker-1")["ID"])
    for name, spec in [("tickets", tickets()), ("idle", job("idle")), ("gone", job("gone"))]:
        host.submit(name, spec)
    for path in ("nomad/jobs/tickets", "old"):
        host.run("nomad", "var", "put", path, "key=first")
    host.run("consul", "intention", "create", "-allow", "web", "db")
    host.run("consul", "services", "register", "-name=db")
    wait_deployed(host, "tickets", "idle", "gone")
    host.run("nclu", "snapshot", BEFORE)

    yield from reverted_release(host)
    yield from release_that_stays(host)
    yield from setting_at_fault(host)
    change_everything(cluster, host, worker)
    yield Claim(host, lists_everything, secrets=SECRETS)
