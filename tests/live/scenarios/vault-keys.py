"""Vault cannot verify an identity: each source of Nomad's keys works first, and then fails.

In turn: jwt_validation_pubkeys, jwks_ca_pem, a jwks_url that does not answer, the leeways, OIDC
discovery, and a role that binds no audience.
"""

from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import signing_keys
from kit import vault as kit
from kit.agents import NOMAD_SERVER, start_nomad, wait_takes_nodes
from kit.hcl import block
from kit.identity import Predicted, lint, purge
from kit.probes import wait_running
from kit.tasks import wait_event

FOLLOWS = ["identity-login-broken"]
CONDA = kit.CONDA
RULE = "identity-login-broken"
SECRET, PASSWORD = "kv/data/shop/db", "hazel-Osprey-6630"
SHOP = kit.reader("shop", SECRET)


def play(cluster):
    server, _, vault = kit.start(cluster)
    vault.set_policy(kit.path(SECRET))
    vault.store(SECRET, PASSWORD)
    access = {"env": vault.operator(), "secrets": vault.secrets}

    def accepted():
        server.submit("shop", SHOP)
        wait_running(server, "shop")
        yield Healthy(server, **access)
        yield Healthy(server, lint(server, "shop", SHOP), **access)
        purge(server, "shop")

    def refused(error, mentions, stage=Predicted, blanks=None):
        server.submit("shop", SHOP)
        wait_event(server, "shop", error)
        yield stage(server, rule=RULE, mentions=["shop", *mentions], **access)
        follow(vault.admin(server), blanks=blanks, check=False)
        wait_running(server, "shop")
        purge(server, "shop")

    def restart_server(identity, issuer):
        settings = block("vault", "enabled = true", identity)
        start_nomad(server, NOMAD_SERVER, settings + block("server", f'oidc_issuer = "{issuer}"'))
        wait_takes_nodes(server)

    vault.trust(server, jwks_url="", jwt_validation_pubkeys=signing_keys.as_pem(server))
    yield from accepted()
    signing_keys.rotate(server)
    yield from refused("no known key", ["jwt_validation_pubkeys", "jwks.json"])

    url, ca = signing_keys.serve_over_https(server)
    vault.trust(server, jwks_url=url, jwks_ca_pem=ca)
    yield from accepted()
    signing_keys.rotate(server)
    _, ca = signing_keys.serve_over_https(server)
    blanks = {"<CA_PEM>": ca.replace("\n", "\\n")}
    yield from refused("x509", ["jwks_ca_pem", url], Broken, blanks)
    signing_keys.rotate(server)  # Vault keeps the keys that it has fetched
    server.stop("keys")
    yield from refused("connection refused", ["jwks_url", url], Broken)

    vault.trust(server)
    vault.role(kit.ROLE, expiration_leeway=-1, not_before_leeway=-1, clock_skew_leeway=-1)
    yield from accepted()
    restart_server(block("default_identity", f'aud = ["{kit.AUDIENCE}"]'), server.nomad.url)
    yield from refused("expired", ["expiration_leeway", "ttl"])

    vault.trust(server, jwks_url="", oidc_discovery_url=server.nomad.url)
    yield from accepted()

    vault.role(kit.ROLE, bound_audiences=[], bound_claims={"nomad_job_id": "shop"})
    yield from refused("audience", ["bound_audiences is empty", kit.AUDIENCE])
