"""Policies in Vault change under tasks that run or wait.

A policy no longer covers a running job, unless a group of its entity does. Then a policy is fixed
while a task waits, and a template reads a key that its secret does not have.
"""

import time

from harness.follow import follow
from harness.report import expect
from harness.stages import Broken, Claim, Healthy
from kit import vault as kit
from kit.identity import purge
from kit.probes import wait_running
from kit.tasks import wait_event

FOLLOWS = ["template-query-invalid", "template-secret-unreadable"]
CONDA = kit.CONDA
RULE = "template-secret-unreadable"
SECRET, PASSWORD = "kv/data/shop/db", "olive-Marten-9258"
DOCTOR = ["doctor", "--settle=1s"]


def names_no_cause(operator):
    problems = operator.report(*DOCTOR).problems
    expect(not any(it["cause_found"] for it in problems), f"a wrong cause: {problems}")


def play(cluster):
    server, worker, vault = kit.start(cluster)
    vault.set_policy(kit.path(SECRET))
    vault.store(SECRET, PASSWORD)
    operator, secrets = vault.operator(), vault.secrets

    def broken(mentions, rule=RULE):
        return Broken(server, DOCTOR, rule, mentions, env=operator, secrets=secrets)

    server.submit("shop", kit.reader("shop", SECRET))
    kit.wait_rendered(worker, "shop", PASSWORD)
    wait_running(server, "shop")
    vault.set_policy(kit.path("kv/data/cart/*"))
    yield broken(["shop", "is running", kit.POLICY, SECRET])
    follow(vault.admin(server), args=DOCTOR)
    assert SECRET in vault.get(f"/v1/sys/policies/acl/{kit.POLICY}")["data"]["policy"]

    vault.set_policy(kit.path("kv/data/cart/*"))
    vault.set_policy(kit.path(SECRET), "shops")
    entities = vault.get("/v1/identity/entity/id?list=true")["data"]["keys"]
    inner = vault.put("/v1/identity/group", {"member_entity_ids": entities})["data"]["id"]
    vault.put("/v1/identity/group", {"member_group_ids": [inner], "policies": ["shops"]})
    purge(server, "shop")
    server.submit("shop", kit.reader("shop", SECRET))
    kit.wait_rendered(worker, "shop", PASSWORD)
    wait_running(server, "shop")
    yield Healthy(server, env=operator, secrets=secrets)
    purge(server, "shop")

    server.submit("late", kit.reader("late", SECRET))
    wait_event(server, "late", "Missing: vault.read(")
    yield broken(["late", kit.POLICY, SECRET])
    time.sleep(32)  # by now, the template's attempts are half a minute apart
    follow(vault.admin(server), args=DOCTOR, check=False)
    yield Claim(server, names_no_cause, env=operator, secrets=secrets)
    kit.wait_rendered(worker, "late", PASSWORD)
    purge(server, "late")

    strict = "error_on_missing_key = true"
    server.submit("typo", kit.reader("typo", SECRET, field=".Data.data.pasword", options=strict))
    wait_event(server, "typo", "no entry for key")
    yield broken(["typo", 'key "pasword"', SECRET], "template-query-invalid")
    follow(vault.admin(server), blanks={"<KEY>": "password"})
    kit.wait_rendered(worker, "typo", PASSWORD)
