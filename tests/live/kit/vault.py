"""A real Vault that Nomad's tasks log in to with their workload identity. Set CONDA = vault.CONDA.

The names are Nomad's defaults or those of its documentation, so a job needs only `vault {}`.
"""

from typing import Any

from harness.api import Api, wait
from harness.cluster import Cluster
from harness.host import Host
from harness.report import Operator
from kit.agents import add_server, add_worker, node
from kit.hcl import block
from kit.jobs import IDLE, job
from kit.probes import alloc_file
from kit.tasks import QUICK_RETRIES, allocs_of_latest

CONDA = [("vault", "1.21.4")]
AUTH, ROLE, AUDIENCE, POLICY = "jwt-nomad", "nomad-workloads", "vault.io", "nomad-workloads"
IDENTITY = block("default_identity", f'aud = ["{AUDIENCE}"]', 'ttl = "1h"')
SERVER = """
    disable_mlock = true
    api_addr      = "%s"

    storage "file" {
      path = "/run/vault"
    }

    listener "tcp" {
      address     = "0.0.0.0:8200"
      tls_disable = true
    }
"""


class Vault(Api):
    """An unsealed server with a KV version 2 engine at kv/. `secrets` lists its tokens and data."""

    def __init__(self, host: Host) -> None:
        super().__init__(f"http://{host.ip}:8200")
        self.host = host
        host.write("/etc/vault.d/vault.hcl", SERVER % self.url)
        self.restart()
        keys = self.put("/v1/sys/init", {"secret_shares": 1, "secret_threshold": 1})
        self.token, self.key = keys["root_token"], keys["keys"][0]
        self.secrets = [self.token, self.key]
        self.unseal()
        self.put("/v1/sys/mounts/kv", {"type": "kv", "options": {"version": "2"}})
        self.put(f"/v1/sys/auth/{AUTH}", {"type": "jwt"})

    def restart(self) -> None:
        """Starts the server, which comes up sealed."""
        self.host.start("vault", "vault", "server", "-config=/etc/vault.d")
        wait("Vault answers", lambda: self.get("/v1/sys/seal-status"))

    def unseal(self) -> None:
        self.put("/v1/sys/unseal", {"key": self.key})
        wait("Vault is active", lambda: self.get("/v1/sys/health"))

    def nomad_config(self, *settings: str) -> str:
        """The block for Nomad's servers and clients."""
        return block("vault", "enabled = true", f'address = "{self.url}"', *settings)

    def trust(self, nomad: Host, **settings: Any) -> None:
        """Accepts the identities that this Nomad server signs. Vault fetches the keys at once."""
        config = {"jwks_url": f"{nomad.nomad.url}/.well-known/jwks.json", "default_role": ROLE}
        wait("Nomad has keys", lambda: nomad.nomad.get("/.well-known/jwks.json")["keys"])
        self.put(f"/v1/auth/{AUTH}/config", config | settings)
        self.role(ROLE)

    def role(self, name: str, **settings: Any) -> None:
        """Creates or replaces a role."""
        role = {
            "role_type": "jwt",
            "bound_audiences": [AUDIENCE],
            "user_claim": "/nomad_job_id",
            "user_claim_json_pointer": True,
            "claim_mappings": {claim: claim for claim in ("nomad_namespace", "nomad_job_id")},
            "token_policies": [POLICY],
            "token_period": "30m",
        }
        self.call("DELETE", f"/v1/auth/{AUTH}/role/{name}")
        self.put(f"/v1/auth/{AUTH}/role/{name}", role | settings)

    def set_policy(self, rules: str, name: str = POLICY) -> None:
        self.put(f"/v1/sys/policies/acl/{name}", {"policy": rules})

    def store(self, path: str, password: str) -> None:
        """Saves a secret in KV version 2. A new engine refuses for a moment."""
        self.secrets.append(password)
        wait(f"{path} is stored", lambda: self.put(f"/v1/{path}", {"data": {"password": password}}))

    def accepts(self, token: str) -> bool:
        try:
            return bool(self.put("/v1/auth/token/lookup", {"token": token}))
        except OSError:
            return False

    def admin(self, host: Host) -> Operator:
        """An operator who may change Vault's settings."""
        env = {"VAULT_ADDR": self.url, "VAULT_TOKEN": self.token}
        return Operator(host, env=env, secrets=self.secrets)

    def operator(self) -> dict[str, str]:
        """The variables of an operator whose token has only the policy that nclu prints."""
        self.set_policy(self.host.run("nclu", "policy", "vault").stdout, "nclu")
        token = self.put("/v1/auth/token/create", {"policies": ["nclu"]})["auth"]["client_token"]
        self.secrets.append(token)
        return {"VAULT_ADDR": self.url, "VAULT_TOKEN": token}


def start(cluster: Cluster, identity: str = IDENTITY) -> tuple[Host, Host, Vault]:
    """A Nomad server with Vault on its host, and a worker."""
    server = add_server(cluster, block("vault", "enabled = true", identity))
    vault = Vault(server)
    vault.trust(server)
    worker = add_worker(cluster, nomad=vault.nomad_config())
    wait("the worker sees Vault", lambda: node(server, worker.name)["Attributes"]["vault.version"])
    return server, worker, vault


def path(pattern: str, capability: str = "read") -> str:
    """A rule of a policy."""
    return block(f'path "{pattern}"', f'capabilities = ["{capability}"]')


def reader(
    name: str, secret: str, *settings: str, field: str = ".Data.data.password", options: str = ""
) -> str:
    """A job whose task has a vault block with these settings, and renders the secret.

    `options` are further settings of the template.
    """
    text = f'DB_PASSWORD={{{{ with secret "{secret}" }}}}{{{{ {field} }}}}{{{{ end }}}}'
    data = f"data = <<-EOT\n  {text}\nEOT"
    template = block("template", 'destination = "secrets/db.env"', options, data)
    return job(name, group=QUICK_RETRIES, task=IDLE + block("vault", *settings) + template)


def wait_rendered(worker: Host, name: str, value: str) -> None:
    def rendered() -> bool:
        alloc = allocs_of_latest(worker, name)[-1]
        return value in alloc_file(worker, alloc, "main/secrets/db.env").read_text()

    wait(f"{name} has rendered its secret", rendered)


def task_token(worker: Host, name: str) -> str:
    """The Vault token of the job's newest allocation."""
    alloc = allocs_of_latest(worker, name)[-1]
    return alloc_file(worker, alloc, "main/secrets/vault_token").read_text()
