"""A token with the policy from `nclu policy` finds what a management token finds.

With a weaker token, nclu names the missing permissions.
"""

from harness.report import Operator, expect, rules, unmentioned, with_effects
from harness.stages import Blind, Claim, Fault, Healthy, settled_report
from kit import consul_acl
from kit.agents import NOMAD_SERVER, bootstrap_acls, nomad_client, start_nomad
from kit.consul_acl import NOMAD_SERVER_RULES, GuardedConsul, give_nomad_token
from kit.hcl import block
from kit.jobs import IDLE, constraint, job, template
from kit.probes import wait_all_well, wait_deployed, wait_template_blocked
from kit.proxy import backend_job, proxy_job, wait_no_upstream

NOMAD = "1.6.3"  # renders templates with the client's own token
FAULTS = [
    Fault(["constraint-unsatisfied"], ["notebook", "gpu"]),
    Fault(["template-range-empty"], ["front", "order-api"]),
]
KEY = Fault(["template-key-missing"], ["billing/database_url"])
JOBS = block('namespace "*"', 'capabilities = ["list-jobs", "read-job"]')
NODES = block("node", 'policy = "read"')


def nomad_token(host, name, text):
    host.nomad.put(f"/v1/acl/policy/{name}", {"Name": name, "Rules": text})
    return host.nomad.put("/v1/acl/token", {"Type": "client", "Policies": [name]})["SecretID"]


def summary(report):
    return sorted((f["rule"], f["severity"], sorted(rules(f["effects"]))) for f in report.problems)


def play(cluster):
    host = cluster.host("node-1")
    consul = GuardedConsul(host)
    nomad_rules = NOMAD_SERVER_RULES + consul_acl.rules(key="read")
    give_nomad_token(host, consul.token("nomad-agents", nomad_rules))
    start_nomad(host, NOMAD_SERVER + nomad_client(host), block("acl", "enabled = true"))
    bootstrap_acls(host)
    host.env["CONSUL_HTTP_TOKEN"] = consul.management
    host.wait_nodes(1)
    host.run("nomad", "namespace", "apply", "analytics")
    host.submit("shop", backend_job())
    wait_all_well(host)

    def least(name, *flags):
        """The shell of an operator whose tokens have nclu's policies."""
        text = {p: host.run("nclu", "policy", p, *flags).stdout for p in ("nomad", "consul")}
        return {
            "NOMAD_TOKEN": nomad_token(host, name, text["nomad"]),
            "CONSUL_HTTP_TOKEN": consul.token(name, text["consul"]),
        }

    plain, deep = least("nclu"), least("nclu-deep", "--deep")
    no_nodes = plain | {"NOMAD_TOKEN": nomad_token(host, "no-nodes", JOBS)}
    default_only = nomad_token(host, "default-only", JOBS.replace("*", "default") + NODES)
    one_namespace = plain | {"NOMAD_TOKEN": default_only}
    secrets = [*consul.secrets, host.nomad.token, *plain.values(), *deep.values(), default_only]
    yield Healthy(host, env=plain, secrets=secrets)
    yield Blind(host, env=no_nodes, mentions=["node:read"], secrets=secrets)
    yield Blind(host, env=one_namespace, mentions=["--namespace"], secrets=secrets)
    yield Healthy(host, env=one_namespace | {"NOMAD_NAMESPACE": "default"}, secrets=secrets)

    top = 'namespace = "analytics"'
    host.submit("notebook", job("notebook", top=top, group=constraint("node.class", "gpu")))
    host.submit("front", proxy_job('service "order-api"'))
    wait_no_upstream(host)
    wait_deployed(host, "front")
    assert host.nomad.get("/v1/evaluations?namespace=analytics&status=blocked")

    def as_management(faults):
        report = settled_report(Operator(host), ["doctor"], faults)
        for fault in faults:
            fault.expect_in(report.problems)
        return report

    def finds_the_same(faults):
        def test(operator):
            wanted, found = summary(as_management(faults)), summary(operator.report("doctor"))
            expect(found == wanted, f"found {found}, and a management token {wanted}")

        return test

    def invents_nothing(operator):
        known = set(rules(with_effects(as_management(FAULTS).problems)))
        report = operator.report("doctor")
        false = set(rules(with_effects(report.problems))) - known
        expect(not false, f"false alarm: {false}")
        expect(not unmentioned(report.body["not_checked"], ["node:read"]), "the gap is not listed")

    yield Claim(host, finds_the_same(FAULTS), env=plain, secrets=secrets)
    yield Claim(host, invents_nothing, env=no_nodes, secrets=secrets)

    host.submit("billing", job("billing", task=IDLE + template('{{ key "billing/database_url" }}')))
    wait_template_blocked(host, "billing", "billing/database_url")
    yield Claim(host, finds_the_same([*FAULTS, KEY]), env=deep, secrets=secrets)
