"""Consul refuses the logins of workloads, for one setting after another.

First, an unusual set-up that works. Then each setting of the auth method, and the binding rules.
The jobs have the servers' default identities, and `lint` predicts each refusal, except those that
depend on what Consul's servers can fetch.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.hcl import block
from kit.identity import (
    AUDIENCE,
    METHOD,
    SERVICE_BINDING,
    SERVICE_IDENTITY,
    TASK_BINDING,
    TASK_IDENTITY,
    IdentityCluster,
    Predicted,
    consumer,
    lint,
    purge,
)
from kit.jobs import web_job
from kit.probes import wait_all_well, wait_deployed
from kit.tasks import wait_event

FOLLOWS = ["identity-login-broken"]
RULE = "identity-login-broken"
ISSUER = "https://nomad.example.com"
SHOP, PROXY = web_job("shop", 'name = "shop"'), consumer("proxy", "{{ range services }}{{ end }}")


def play(cluster):
    consul = IdentityCluster(cluster)
    server, secrets = consul.server, consul.secrets

    def refused(name, jobspec, error, mentions, stage=Predicted, check=False):
        server.submit(name, jobspec)
        wait_event(server, name, error)
        yield stage(server, rule=RULE, mentions=[name, METHOD, *mentions], secrets=secrets)
        follow(consul.admin(server), check=check)
        wait_deployed(server, name)
        purge(server, name)

    # Consul ignores the algorithms with a JWKS URL, and skips a role that does not exist.
    identities = block("consul", SERVICE_IDENTITY, TASK_IDENTITY)
    consul.start_server(identities + block("server", f'oidc_issuer = "{ISSUER}"'))
    unusual = {
        "JWTSupportedAlgs": ["ES256"],
        "BoundIssuer": ISSUER,
        "BoundAudiences": None,
        "boundaudiences": ["other", AUDIENCE],
        "ClaimMappings": {"nomad_service": "service", "/nomad_namespace": "space"},
    }
    consul.set_method(**unusual)
    consul.set_bindings(
        {"BindType": "service", "BindName": "${value.service}", "Selector": '"service" in value'},
        {"BindType": "role", "BindName": "retired"},
        {
            "BindType": "role",
            "BindName": "nomad-${value.space}-tasks",
            "Selector": 'value.space == "default" and not ("service" in value)',
        },
    )
    server.submit("shop", SHOP)
    server.submit("proxy", PROXY)
    wait_deployed(server, "shop", "proxy")
    wait_all_well(server)
    yield Healthy(server, secrets=secrets)
    yield Healthy(server, args=lint(server, "shop", SHOP), secrets=secrets)

    consul.set_method(BoundAudiences=["consul"])
    consul.set_bindings(SERVICE_BINDING, TASK_BINDING)
    facts = ["BoundAudiences", AUDIENCE]
    yield Broken(server, rule=RULE, mentions=["shop", "proxy", *facts], secrets=secrets)
    yield Broken(server, args=lint(server, "proxy", PROXY), rule=RULE, mentions=facts)
    purge(server, "shop", "proxy")
    yield from refused("shop", SHOP, "aud claim", facts, check=True)

    consul.set_method(BoundAudiences=None)
    yield from refused("shop", SHOP, "no audiences", facts)

    consul.set_method(BoundIssuer="https://old.example.com")
    yield from refused("shop", SHOP, "invalid issuer", ["old.example.com", "oidc_issuer", ISSUER])

    other_keys = f"http://{server.ip}:8099/jwks.json"
    server.write("/etc/keys/jwks.json", '{"keys": []}')
    server.start("keys", "python3", "-m", "http.server", "-d", "/etc/keys", "8099")
    wait("the keys are served", lambda: consul.set_method(JWKSURL=other_keys) is None)
    yield from refused("shop", SHOP, "signature", ["JWKSURL", other_keys], Broken)
    consul.set_method(JWKSURL=other_keys)
    server.stop("keys")
    yield from refused("shop", SHOP, "fetching keys", ["JWKSURL", other_keys], Broken)

    consul.set_method(ClaimMappings={"nomad_service": "nomad_service"})
    yield from refused("proxy", PROXY, "unknown variable", ["ClaimMappings", "nomad_namespace"])

    consul.set_method()
    consul.set_bindings(SERVICE_BINDING, TASK_BINDING | {"Selector": 'value.nomad_task == "app"'})
    yield from refused("proxy", PROXY, "Permission denied", ['value.nomad_task == "app"'])

    consul.set_bindings(SERVICE_BINDING, TASK_BINDING | {"BindName": "${value.nomad_job_id}-tasks"})
    yield from refused("proxy", PROXY, "Permission denied", ["proxy-tasks"])

    server.consul.call("DELETE", f"/v1/acl/auth-method/{METHOD}")
    yield from refused(
        "shop", SHOP, "derive Consul token", ["consul.service_auth_method"], check=True
    )
