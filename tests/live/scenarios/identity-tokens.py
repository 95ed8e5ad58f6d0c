"""Running allocations lose their Consul tokens, while every task runs and every check passes.

In turn: one token is deleted, the auth method is deleted and created again, and tokens expire. A
service that got its identity in an in-place update has no token either, and works.
"""

import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.hcl import block
from kit.identity import (
    METHOD,
    SERVICE_BINDING,
    SERVICE_IDENTITY,
    TASK_BINDING,
    TASK_IDENTITY,
    IdentityCluster,
    consumer,
    purge,
)
from kit.jobs import addresses, web_job
from kit.probes import current_alloc, wait_all_well, wait_deployed

FOLLOWS = ["identity-login-broken", "identity-token-lost"]
DOCTOR = ["doctor", "--settle=1s"]


def play(cluster):
    consul = IdentityCluster(cluster, identities='name = "default"')
    server, secrets = consul.server, consul.secrets

    def broken(rule, mentions):
        return Broken(server, args=DOCTOR, rule=rule, mentions=mentions, secrets=secrets)

    def log_in_again(tokens):
        follow(consul.admin(server), args=DOCTOR)
        wait("each task has a token", lambda: len(consul.login_tokens()) == tokens)

    def start(*names):
        for name in names:
            server.submit(name, consumer(name, addresses("legacy")))
            wait_deployed(server, name)

    server.submit("legacy", web_job("legacy", 'name = "legacy"'))
    wait_deployed(server, "legacy")
    placed = current_alloc(server, "legacy")["ID"]
    consul.start_server(block("consul", SERVICE_IDENTITY, TASK_IDENTITY))
    server.submit("legacy", web_job("legacy", 'name = "legacy"'))
    wait_deployed(server, "legacy")
    assert current_alloc(server, "legacy")["ID"] == placed and not consul.login_tokens()
    start("proxy", "mirror")
    wait_all_well(server)
    yield Healthy(server, args=DOCTOR, secrets=secrets)

    server.consul.call("DELETE", f"/v1/acl/token/{consul.login_tokens()[-1]['AccessorID']}")
    yield broken("identity-token-lost", ["mirror", current_alloc(server, "mirror")["ID"][:8]])

    server.consul.call("DELETE", f"/v1/acl/auth-method/{METHOD}")
    yield broken("identity-token-lost", ["proxy", "mirror", "no auth method"])
    consul.set_method()
    consul.set_bindings(SERVICE_BINDING, TASK_BINDING)
    yield broken("identity-token-lost", ["proxy", "mirror", "nomad alloc stop"])
    log_in_again(tokens=2)
    purge(server, "proxy", "mirror")

    consul.set_method(ttl="1m")
    start("proxy")
    yield broken("identity-login-broken", ["proxy", "MaxTokenTTL"])
    time.sleep(60)
    wait("the token has expired", lambda: not consul.login_tokens())
    yield broken("identity-token-lost", ["proxy", "MaxTokenTTL"])
    log_in_again(tokens=1)
    assert "ExpirationTime" not in consul.login_tokens()[0]
