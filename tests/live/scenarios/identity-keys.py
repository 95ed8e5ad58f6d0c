"""Consul cannot verify an identity: each source of Nomad's keys works first, and then fails.

In turn: JWTValidationPubKeys, JWKSCACert, OIDC discovery, and the leeways.
"""

from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import signing_keys
from kit.hcl import block
from kit.identity import (
    AUDIENCE,
    METHOD,
    SERVICE_IDENTITY,
    IdentityCluster,
    Predicted,
    lint,
    purge,
)
from kit.jobs import web_job
from kit.probes import wait_all_well, wait_deployed
from kit.tasks import wait_event

FOLLOWS = ["identity-login-broken"]
RULE = "identity-login-broken"
SHOP = web_job("shop", 'name = "shop"')
WITHOUT_TTL = web_job("shop", 'name = "shop"\n' + block("identity", f'aud = ["{AUDIENCE}"]'))


def play(cluster):
    consul = IdentityCluster(cluster)
    server, secrets = consul.server, consul.secrets

    def accepted(jobspec=SHOP):
        server.submit("shop", jobspec)
        wait_deployed(server, "shop")
        wait_all_well(server)
        yield Healthy(server, secrets=secrets)
        yield Healthy(server, lint(server, "shop", jobspec), secrets=secrets)
        purge(server, "shop")

    def refused(error, mentions, jobspec=SHOP, stage=Predicted, blanks=None):
        server.submit("shop", jobspec)
        wait_event(server, "shop", error)
        yield stage(server, rule=RULE, mentions=["shop", METHOD, *mentions], secrets=secrets)
        follow(consul.admin(server), blanks=blanks, check=False)
        wait_deployed(server, "shop")
        purge(server, "shop")

    def set_issuer(url):
        issuer = block("server", f'oidc_issuer = "{url}"')
        consul.start_server(block("consul", SERVICE_IDENTITY) + issuer)

    # The copy has only the key in use, and not the older key that Nomad still publishes.
    retired = signing_keys.as_pem(server)
    signing_keys.rotate(server)
    in_use = [key for key in signing_keys.as_pem(server) if key not in retired]
    consul.set_method(JWKSURL=None, JWTValidationPubKeys=in_use)
    yield from accepted()
    signing_keys.rotate(server)
    yield from refused("no known key", ["JWTValidationPubKeys", "jwks.json"])

    url, ca = signing_keys.serve_over_https(server)
    consul.set_method(JWKSURL=url, JWKSCACert=ca)
    yield from accepted()
    signing_keys.rotate(server)
    _, ca = signing_keys.serve_over_https(server)
    blanks = {"<CA_PEM>": ca.replace("\n", "\\n")}
    yield from refused("x509", ["JWKSCACert", url], stage=Broken, blanks=blanks)

    no_leeway = {"ExpirationLeeway": -1, "NotBeforeLeeway": -1, "ClockSkewLeeway": -1}
    consul.set_method(**no_leeway)
    yield from accepted()
    yield from refused("expired", ["ExpirationLeeway", "ttl"], WITHOUT_TTL)
    consul.set_method()
    yield from accepted(WITHOUT_TTL)

    set_issuer(server.nomad.url)
    discovery = {"JWKSURL": None, "OIDCDiscoveryURL": server.nomad.url}
    consul.set_method(**discovery, JWTSupportedAlgs=["ES256"])
    yield from refused("algorithm", ["JWTSupportedAlgs", "RS256"])
    consul.set_method(**discovery)
    yield from accepted()
    yield from refused("expired", ["OIDCDiscoveryURL", "ttl"], WITHOUT_TTL)
    set_issuer("https://nomad.example.com")
    yield from refused("different provider", ["OIDCDiscoveryURL", "oidc_issuer", "example.com"])
