"""`lint` finds what the servers refuse because of their own settings, or says that it could not.

A client's API does not show those settings, and a token may not see the job's namespace.
"""

from functools import partial

from harness.follow import follow
from harness.report import expect, unmentioned
from harness.stages import Blind, Claim
from kit.agents import NOMAD_SERVER, bootstrap_acls, nomad_client, start_nomad, wait_takes_nodes
from kit.hcl import block
from kit.jobs import IDLE

FOLLOWS = ["job-invalid"]
FILE = "/etc/jobs/draft.nomad.hcl"
ACLS = block("acl", "enabled = true")
NAMESPACE = 'name = "shop"\n' + block("capabilities", 'disabled_task_drivers = ["raw_exec"]')


def draft(top, group=""):
    task = block('task "main"', IDLE)
    return block('job "draft"', top, block('group "app"', group, task))


def is_refused(setting, operator):
    assert operator.run("nomad", "job", "validate", FILE).returncode == 1
    report = operator.report("lint", FILE, "--select=job-invalid")
    report.expect_code(1)
    expect(not unmentioned(report.problems, [setting]), f"no finding names {setting}")


def lists_as_not_checked(facts, operator):
    missing = unmentioned(operator.report("lint", FILE).body["not_checked"], facts)
    expect(not missing, f"{missing} are not listed as not checked")


def play(cluster):
    server, client = cluster.host("server"), cluster.host("worker-1")
    start_nomad(server, NOMAD_SERVER, ACLS + block("server", "job_max_priority = 150"))
    bootstrap_acls(server)
    wait_takes_nodes(server)
    start_nomad(client, nomad_client(server), ACLS)
    server.wait_nodes(1)
    server.write("/etc/shop.hcl", NAMESPACE)
    server.run("nomad", "namespace", "apply", "/etc/shop.hcl")

    server.write(FILE, draft("priority = 151"))
    yield Claim(server, partial(is_refused, "job_max_priority"))
    for top in ("priority = 151", 'namespace = "defualt"', 'namespace = "search"'):
        server.write(FILE, draft(top))
        follow(server, args=["lint", FILE])
        server.run("nomad", "job", "validate", FILE)
    namespaces = [found["Name"] for found in server.nomad.get("/v1/namespaces")]
    assert namespaces == ["default", "search", "shop"]
    server.write(FILE, draft('namespace = "shop"'))
    yield Claim(server, partial(is_refused, "disabled_task_drivers"))

    rules = 'namespace "default" { policy = "read" }\nnode { policy = "read" }\n'
    server.nomad.put("/v1/acl/policy/default-only", {"Name": "default-only", "Rules": rules})
    token = server.nomad.put("/v1/acl/token", {"Type": "client", "Policies": ["default-only"]})
    yield Blind(server, ["lint", FILE], mentions=["shop"], env={"NOMAD_TOKEN": token["SecretID"]})
    # The node has no other driver, so the closing check would find that instead.
    follow(server, "job-invalid", args=["lint", FILE], blanks={"<VALUE>": "exec"}, check=False)
    server.run("nomad", "job", "validate", FILE)

    client.env["NOMAD_TOKEN"] = server.env["NOMAD_TOKEN"]
    client.write(FILE, draft("priority = 151", block("service", 'name = "draft"')))
    yield Claim(client, partial(lists_as_not_checked, ["priority", "identity"]))
