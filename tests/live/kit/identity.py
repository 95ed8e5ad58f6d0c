"""A cluster whose workloads log in to Consul through a real JWT auth method.

Consul gets what `nomad setup consul` would create: one method that trusts Nomad's signing keys, a
binding rule for services, and a rule that gives tasks the role of their namespace.
"""

from dataclasses import replace
from functools import partial
from typing import Any

from harness.api import Json, wait
from harness.cluster import Cluster
from harness.host import Host
from harness.report import Wrong
from harness.stages import Broken
from kit.agents import (
    CONSUL_MESH,
    NOMAD_SERVER,
    consul_client,
    nomad_client,
    start_consul,
    start_nomad,
    wait_takes_nodes,
)
from kit.consul_acl import (
    NOMAD_CLIENT_RULES,
    NOMAD_SERVER_RULES,
    OPERATOR_RULES,
    GuardedConsul,
    acl_block,
    give_nomad_token,
    rules,
)
from kit.hcl import block
from kit.jobs import IDLE, job, template

METHOD, AUDIENCE = "nomad-workloads", "consul.io"
CLAIMS = ("nomad_namespace", "nomad_job_id", "nomad_task", "nomad_service")
TASK_POLICY, TASK_ROLE = "policy-nomad-tasks", "nomad-default-tasks"
SERVICE_BINDING = {
    "BindType": "service",
    "BindName": "${value.nomad_service}",
    "Selector": '"nomad_service" in value',
}
TASK_BINDING = {
    "BindType": "role",
    "BindName": "nomad-${value.nomad_namespace}-tasks",
    "Selector": '"nomad_service" not in value',
}
SERVICE_IDENTITY = block("service_identity", f'aud = ["{AUDIENCE}"]', 'ttl = "1h"')
TASK_IDENTITY = block("task_identity", f'aud = ["{AUDIENCE}"]', 'ttl = "1h"')


class IdentityCluster(GuardedConsul):
    """A server and a worker, each with Nomad and a Consul that denies by default.

    The operator's shell has a read-only Consul token.
    """

    def __init__(
        self, cluster: Cluster, identities: str = SERVICE_IDENTITY + TASK_IDENTITY
    ) -> None:
        server, self.worker = cluster.host("server"), cluster.host("worker-1")
        super().__init__(server, site=CONSUL_MESH)
        agent = self.token("worker-agent", rules(node="write", service="read"))
        self.worker.consul.token = self.management
        self.worker.write("/etc/consul.d/acl.hcl", acl_block("deny", agent=agent))
        start_consul(self.worker, consul_client(self.worker, server), CONSUL_MESH)

        give_nomad_token(server, self.token("nomad-servers", NOMAD_SERVER_RULES))
        give_nomad_token(self.worker, self.token("nomad-clients", NOMAD_CLIENT_RULES))
        self.start_server(block("consul", identities))
        start_nomad(self.worker, nomad_client(server))
        server.wait_nodes(1)

        self.set_policy(TASK_POLICY, rules(key="read", node="read", service="read"))
        server.consul.put("/v1/acl/role", {"Name": TASK_ROLE, "Policies": [{"Name": TASK_POLICY}]})
        self.set_method()
        self.set_bindings(SERVICE_BINDING, TASK_BINDING)
        server.env["CONSUL_HTTP_TOKEN"] = self.token("operator", OPERATOR_RULES)

    def start_server(self, site: str) -> None:
        """Starts the Nomad server, or starts it again, with these further settings."""
        start_nomad(self.server, NOMAD_SERVER, site)
        wait_takes_nodes(self.server)

    def set_method(self, ttl: str = "0s", **config: Any) -> None:
        """Creates or replaces the auth method. `config` overrides its settings; None drops one."""
        usual = {
            "JWKSURL": f"{self.server.nomad.url}/.well-known/jwks.json",
            "JWTSupportedAlgs": ["RS256"],
            "BoundAudiences": [AUDIENCE],
            "ClaimMappings": {claim: claim for claim in CLAIMS},
        }
        settings = {key: value for key, value in (usual | config).items() if value is not None}
        method = {"Name": METHOD, "Type": "jwt", "MaxTokenTTL": ttl, "Config": settings}
        name = f"/{METHOD}" if self.server.consul.get("/v1/acl/auth-methods") else ""
        self.server.consul.put(f"/v1/acl/auth-method{name}", method)

    def set_bindings(self, *bindings: dict[str, str]) -> None:
        """Replaces all the binding rules."""
        consul = self.server.consul
        for rule in consul.get("/v1/acl/binding-rules"):
            consul.call("DELETE", f"/v1/acl/binding-rule/{rule['ID']}")
        for binding in bindings:
            consul.put("/v1/acl/binding-rule", binding | {"AuthMethod": METHOD})

    def login_tokens(self) -> list[Json]:
        """Oldest first."""
        tokens = [it for it in self.server.consul.get("/v1/acl/tokens") if it.get("AuthMethod")]
        return sorted(tokens, key=lambda token: token["CreateIndex"])


def consumer(name: str, text: str) -> str:
    """A job whose task logs in to Consul, and renders this template."""
    return job(name, task=IDLE + block("consul") + template(text, 'change_mode = "noop"'))


def purge(host: Host, *jobs: str) -> None:
    """Removes the jobs, so that the next fault is the only one."""
    for name in jobs:
        host.run("nomad", "job", "stop", "-detach", name)
    for name in jobs:
        wait(f"{name} has ended", partial(_has_ended, host, name))
        host.run("nomad", "job", "stop", "-detach", "-purge", name)


def _has_ended(host: Host, name: str) -> bool:
    return not (host.allocs(name) or host.allocs(name, "pending"))


def lint(host: Host, name: str, jobspec: str) -> list[str]:
    """Saves a job file without submitting it, and returns the arguments that lint the file."""
    host.write(f"/etc/jobs/{name}.nomad.hcl", jobspec)
    return ["lint", f"/etc/jobs/{name}.nomad.hcl"]


class Predicted(Broken):
    """As `Broken`, and `nclu lint` names the same cause. The first mention is the submitted job."""

    def judge(self) -> None:
        super().judge()
        try:
            Broken.judge(replace(self, args=["lint", f"/etc/jobs/{self.mentions[0]}.nomad.hcl"]))
        except Wrong as wrong:
            raise Wrong(f"lint: {wrong}") from None
