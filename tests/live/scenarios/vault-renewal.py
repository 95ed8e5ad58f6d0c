"""Roles whose tokens Nomad cannot renew: two tasks stay pending, and one keeps restarting.

A role without the default policy is no fault if another policy allows the renewal.
"""

import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import vault as kit
from kit.probes import newest_alloc

FOLLOWS = ["vault-renewal-denied", "vault-token-restarts-task"]
CONDA = kit.CONDA
SECRET, PASSWORD = "kv/data/shop/db", "birch-Plover-4172"
DENIED = "vault-renewal-denied"
ROLES = {
    "once": {"token_num_uses": 1},
    "bare": {"token_no_default_policy": True},
    "renews": {"token_no_default_policy": True, "token_policies": [kit.POLICY, "renewal"]},
    "capped": {"token_period": 0, "token_ttl": "10s", "token_max_ttl": "20s"},
}


def play(cluster):
    server, _, vault = kit.start(cluster)
    vault.set_policy(kit.path(SECRET))
    vault.set_policy('path "auth/token/renew-self" { capabilities = ["update"] }', "renewal")
    vault.store(SECRET, PASSWORD)
    operator = vault.operator()

    def task(job):
        return newest_alloc(server, job)["TaskStates"]["main"]

    def broken(job, rule, *mentions):
        return Broken(server, ("doctor", "--job", job), rule, mentions, env=operator)

    for name, settings in ROLES.items():
        vault.role(name, **settings)
        server.submit(name, kit.reader(name, SECRET, f'role = "{name}"'))
    wait("renews runs", lambda: task("renews")["State"] == "running")
    wait("capped has restarted twice", lambda: task("capped")["Restarts"] >= 2)
    assert task("once")["State"] == task("bare")["State"] == "pending"
    yield broken("once", DENIED, "token_num_uses = 1")
    yield broken("bare", DENIED, "token_no_default_policy")
    yield broken("capped", "vault-token-restarts-task", "token_max_ttl")

    follow(vault.admin(server))
    time.sleep(20)
    assert not task("capped")["Restarts"]
    for name in ("once", "bare"):
        wait(f"{name} runs", lambda name=name: task(name)["State"] == "running")
    yield Healthy(server, env=operator)
