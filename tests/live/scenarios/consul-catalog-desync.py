"""A service is on its Consul agent and not in the catalog: its token may no longer write it.

Then the agent removes the service, and for the same reason the catalog keeps it.
"""

from harness.api import Api, wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.consul_acl import NOMAD_CLIENT_RULES, guarded_single, rules
from kit.probes import passing, wait_consul_green

FOLLOWS = ["consul-catalog-desync"]
SERVICE = {"Name": "legacy-db", "Port": 5432}


def play(cluster):
    host, consul = guarded_single(cluster, NOMAD_CLIENT_RULES)
    wait_consul_green(host)
    registrar = Api(host.consul.url)
    registrar.token = consul.token("registrar", rules(service="write"))
    registrar.put("/v1/agent/service/register", SERVICE)
    wait("the service is in the catalog", lambda: passing(host, "legacy-db"))

    consul.set_policy("registrar", rules(service="read"))
    host.consul.put("/v1/catalog/deregister", {"Node": host.name, "ServiceID": "legacy-db"})
    assert "legacy-db" in host.consul.get("/v1/agent/services") and not passing(host, "legacy-db")
    mentions = ["legacy-db", "node-1", "service:write"]
    yield Broken(host, rule="consul-catalog-desync", mentions=mentions, secrets=consul.secrets)

    follow(host, blanks={"<ACCESSOR_ID>": consul.accessor("registrar")})
    wait("the service is back in the catalog", lambda: passing(host, "legacy-db"))
    yield Healthy(host, secrets=consul.secrets)

    consul.set_policy("register-legacy-db", rules(service="read"))
    host.consul.put("/v1/agent/service/deregister/legacy-db")
    assert "legacy-db" not in host.consul.get("/v1/agent/services") and passing(host, "legacy-db")
    mentions = ["still lists legacy-db"]
    yield Broken(host, rule="consul-catalog-desync", mentions=mentions, secrets=consul.secrets)

    follow(host)
    wait("the service has left the catalog", lambda: not passing(host, "legacy-db"))
    yield Healthy(host, secrets=consul.secrets)
