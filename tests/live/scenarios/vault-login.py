"""Vault refuses the logins of tasks, for one setting after another.

First, the task has no identity, and so no event. Then an unusual role that works, each setting of
the role, and the auth method. The job has the servers' default identity, and `lint` predicts the
refusals.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import vault as kit
from kit.agents import NOMAD_SERVER, nomad_client, start_nomad, wait_takes_nodes
from kit.hcl import block
from kit.identity import Predicted, lint, purge
from kit.probes import wait_running
from kit.tasks import wait_event

FOLLOWS = ["identity-login-broken", "vault-identity-missing"]
CONDA = kit.CONDA
RULE = "identity-login-broken"
SECRET, PASSWORD = "kv/data/shop/db", "maple-Quartz-6403"
SHOP = kit.reader("shop", SECRET)
WRONG_ROLES = [
    ({"bound_audiences": ["vault"]}, "invalid audience", ["bound_audiences", "vault.io"]),
    ({"bound_claims": {"nomad_job_id": ["cart", "mail"]}}, "nomad_job_id", ["cart", '"shop"']),
    ({"bound_claims": {"team": "web"}}, "is missing", ["bound_claims", "team"]),
    ({"bound_subject": "shop"}, "invalid subject", ["global:default:shop:app:main:vault_default"]),
    ({"user_claim_json_pointer": False}, "not found in token", ["user_claim_json_pointer"]),
    ({"token_bound_cidrs": ["192.0.2.0/24"]}, "permission denied", ["token_bound_cidrs"]),
    ({"role_type": "oidc", "allowed_redirect_uris": ["/"]}, "role_type", ["role_type"]),
]


def play(cluster):
    server, worker, vault = kit.start(cluster, identity="")
    vault.set_policy(kit.path("kv/data/shop/*"))
    vault.store(SECRET, PASSWORD)
    operator, admin = vault.operator(), vault.admin(server)

    def broken(mentions, args=("doctor",), rule=RULE, env=operator):
        return Broken(server, args, rule, mentions, env=env, secrets=vault.secrets)

    def refused(error, mentions, jobspec=SHOP, also_without_token=False, role=kit.ROLE):
        server.submit("shop", jobspec)
        wait_event(server, "shop", error)
        # Only Vault knows the address from which a login comes.
        stage = Broken if "token_bound_cidrs" in mentions else Predicted
        facts = ["shop", *mentions]
        yield stage(server, rule=RULE, mentions=facts, env=operator, secrets=vault.secrets)
        if also_without_token:
            yield broken(["shop", mentions[0]], env={})
        follow(admin, blanks={"<ROLE>": role}, check=also_without_token)
        kit.wait_rendered(worker, "shop", PASSWORD)
        purge(server, "shop")

    facts = ["vault_default", "default_identity"]
    yield broken(facts, lint(server, "shop", SHOP), "vault-identity-missing")
    server.submit("shop", SHOP)
    wait_event(server, "shop", "Building Task Directory")
    yield broken(facts, rule="vault-identity-missing")
    follow(admin)
    kit.wait_rendered(worker, "shop", PASSWORD)
    purge(server, "shop")

    start_nomad(server, NOMAD_SERVER, block("vault", "enabled = true", kit.IDENTITY))
    wait_takes_nodes(server)
    vault.role(
        "shops",
        bound_audiences=["other", kit.AUDIENCE],
        bound_claims={"nomad_job_id": ["cart", "sh*"], "/nomad_namespace": "default"},
        bound_claims_type="glob",
        token_bound_cidrs=[worker.ip],
    )
    unusual = kit.reader("shop", SECRET, 'role = "Shops"')
    server.submit("shop", unusual)
    kit.wait_rendered(worker, "shop", PASSWORD)
    wait_running(server, "shop")
    yield Healthy(server, env=operator, secrets=vault.secrets)
    yield Healthy(server, lint(server, "shop", unusual), env=operator, secrets=vault.secrets)

    vault.role("shops", bound_claims={"nomad_job_id": "cart"})
    yield broken(["shop", "bound_claims", "cart"])
    yield broken(["bound_claims", "cart"], lint(server, "shop", unusual))
    purge(server, "shop")

    vault.role("shops")
    misspelled = kit.reader("shop", SECRET, 'role = "shopps"')
    yield from refused("could not be found", ["shopps", '"shops"'], misspelled, True)

    for settings, error, mentions in WRONG_ROLES:
        vault.role(kit.ROLE, **settings)
        # A new bound_subject would shut out another task, so the job gets another role.
        role = "shops" if "bound_subject" in settings else kit.ROLE
        yield from refused(error, [kit.ROLE, *mentions], role=role)

    vault.trust(server, bound_issuer="https://nomad.example.com")
    yield from refused("invalid issuer", ["bound_issuer", "oidc_issuer"])
    vault.trust(server, jwt_supported_algs=["ES256"])
    yield from refused("Code: 400", ["jwt_supported_algs", "RS256"])
    vault.trust(server, default_role="")
    yield from refused("missing role", ["default_role"])

    vault.trust(server)
    start_nomad(worker, nomad_client(server), vault.nomad_config('create_from_role = "cluster"'))
    wait("the worker is up", lambda: worker.nomad.get("/v1/agent/health")["client"]["ok"])
    yield from refused("could not be found", ["create_from_role", '"cluster"'])

    role = vault.get(f"/v1/auth/{kit.AUTH}/role/{kit.ROLE}")["data"]
    config = vault.get(f"/v1/auth/{kit.AUTH}/config")["data"]

    def enable_anew(old):
        vault.call("DELETE", f"/v1/sys/auth/{old}")
        vault.put("/v1/sys/auth/jwt", {"type": "jwt"})
        vault.put(f"/v1/auth/jwt/role/{kit.ROLE}", role)

    enable_anew(kit.AUTH)
    vault.put("/v1/auth/jwt/config", config)
    yield from refused("Code: 403", ["jwt_auth_backend_path", '"jwt"'], also_without_token=True)
    policy = vault.get("/v1/sys/policies/acl/nclu")["data"]["policy"]
    vault.set_policy(policy.replace(kit.AUTH, "jwt"), "nclu")
    enable_anew("jwt")
    yield from refused("Code: 400", ["auth/jwt/config"])
