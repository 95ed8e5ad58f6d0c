"""Consul with ACLs enabled: policies, tokens, and host layouts that use them."""

import uuid

from harness.api import wait
from harness.cluster import Cluster
from harness.host import Host
from harness.report import Operator
from kit.agents import (
    CONSUL_MESH,
    NOMAD_SERVER,
    consul_client,
    consul_server,
    nomad_client,
    start_consul,
    start_nomad,
    wait_takes_nodes,
)
from kit.hcl import block


def rules(**grants: str) -> str:
    """Consul ACL rules: `rules(node="read")` lets a token read every node."""
    return "".join(block(f'{kind}_prefix ""', f'policy = "{may}"') for kind, may in grants.items())


NOMAD_CLIENT_RULES = rules(agent="read", node="write", service="write")
NOMAD_SERVER_RULES = NOMAD_CLIENT_RULES + 'acl = "write"\noperator = "write"\n'
OPERATOR_RULES = rules(agent="read", key="read", node="read", service="read")
OPERATOR_RULES += 'acl = "read"\noperator = "read"\n'


def acl_block(default_policy: str, **tokens: str) -> str:
    entries = block("tokens", *(f'{kind} = "{token}"' for kind, token in tokens.items()))
    policy = f'default_policy = "{default_policy}"'
    return block("acl", "enabled = true", policy, "enable_token_persistence = true", entries)


def give_nomad_token(host: Host, token: str) -> None:
    host.write("/etc/nomad.d/consul.hcl", block("consul", f'token = "{token}"'))


class GuardedConsul:
    """A Consul server with ACLs on. `secrets` lists every token made so far."""

    def __init__(self, server: Host, default_policy: str = "deny", site: str = "") -> None:
        self.server = server
        self.management = server.consul.token = str(uuid.uuid4())
        self.secrets = [self.management]
        self.write_default_policy(default_policy)
        start_consul(server, consul_server(server), site)
        wait("Consul's ACLs are ready", lambda: server.consul.get("/v1/acl/policies"))
        agent = self.token("consul-agents", rules(node="write", service="read"))
        server.consul.put("/v1/agent/token/agent", {"Token": agent})

    def admin(self, host: Host) -> Operator:
        """An operator who may change Consul's ACLs."""
        return Operator(host, env={"CONSUL_HTTP_TOKEN": self.management}, secrets=self.secrets)

    def write_default_policy(self, policy: str) -> None:
        self.server.write("/etc/consul.d/acl.hcl", acl_block(policy, master=self.management))

    def set_policy(self, name: str, text: str) -> None:
        """Creates a policy, or replaces its rules."""
        known = [p["ID"] for p in self.server.consul.get("/v1/acl/policies") if p["Name"] == name]
        self.server.consul.put("/".join(["/v1/acl/policy", *known]), {"Name": name, "Rules": text})

    def token(self, name: str, text: str) -> str:
        """The secret of a new token that has one policy, of this name and with these rules."""
        self.set_policy(name, text)
        body = {"Description": name, "Policies": [{"Name": name}]}
        self.secrets.append(self.server.consul.put("/v1/acl/token", body)["SecretID"])
        return self.secrets[-1]

    def accessor(self, description: str) -> str:
        """The AccessorID of the token with this description."""
        tokens = self.server.consul.get("/v1/acl/tokens")
        return str(next(it["AccessorID"] for it in tokens if it["Description"] == description))

    def allow_service_logins(self) -> None:
        """Adds the auth method that Nomad uses by default, and a rule that binds services to it.

        The Nomad server on this host must be running: Consul fetches its signing keys.
        """
        keys = "/.well-known/jwks.json"
        wait("Nomad has a signing key", lambda: self.server.nomad.get(keys)["keys"])
        config = {
            "JWKSURL": self.server.nomad.url + keys,
            "JWTSupportedAlgs": ["RS256"],
            "BoundAudiences": ["consul.io"],
            "ClaimMappings": {"nomad_service": "nomad_service"},
        }
        method = {"Name": "nomad-workloads", "Type": "jwt", "Config": config}
        self.server.consul.put("/v1/acl/auth-method", method)
        rule = {
            "AuthMethod": method["Name"],
            "Selector": '"nomad_service" in value',
            "BindType": "service",
            "BindName": "${value.nomad_service}",
        }
        self.server.consul.put("/v1/acl/binding-rule", rule)

    def join(self, worker: Host) -> None:
        """Starts a client agent whose default token may register any service."""
        token = self.token(f"{worker.name}-default", NOMAD_CLIENT_RULES)
        worker.consul.token = self.management
        worker.write("/etc/consul.d/acl.hcl", acl_block("deny", agent=token, default=token))
        start_consul(worker, consul_client(worker, self.server), CONSUL_MESH)
        wait("it is in the catalog", lambda: worker.consul.get(f"/v1/catalog/node/{worker.name}"))


def guarded_single(
    cluster: Cluster, nomad_rules: str, default_policy: str = "deny"
) -> tuple[Host, GuardedConsul]:
    """One host whose Nomad has the policy "nomad-agents", and whose operator may do anything."""
    host = cluster.host("node-1")
    consul = GuardedConsul(host, default_policy)
    give_nomad_token(host, consul.token("nomad-agents", nomad_rules))
    start_nomad(host, NOMAD_SERVER + nomad_client(host))
    host.wait_nodes(1)
    host.env["CONSUL_HTTP_TOKEN"] = consul.management
    return host, consul


def guarded_mesh(cluster: Cluster) -> tuple[Host, Host, GuardedConsul]:
    """A running server, and a worker whose Nomad has no Consul token and is yet to be started."""
    server, worker = cluster.host("server"), cluster.host("worker-1")
    consul = GuardedConsul(server, site=CONSUL_MESH)
    consul.join(worker)
    give_nomad_token(server, consul.token("nomad", NOMAD_SERVER_RULES))
    start_nomad(server, NOMAD_SERVER)
    wait_takes_nodes(server)
    worker.write("/etc/nomad.d/nomad.hcl", nomad_client(server))
    worker.write("/etc/nomad.d/consul.hcl", block("consul", 'address = "127.0.0.1:8500"'))
    operator = consul.token("operator", OPERATOR_RULES)
    server.env["CONSUL_HTTP_TOKEN"] = worker.env["CONSUL_HTTP_TOKEN"] = operator
    return server, worker, consul
