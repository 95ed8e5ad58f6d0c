"""The reference cluster: a server with Nomad, Consul, Vault and a registry, and two workers."""

import shutil
import ssl
from contextlib import suppress
from pathlib import Path

from harness.api import Api, wait
from harness.cluster import Cluster
from harness.host import CONSUL_BASE_FILE, JOBS, NOMAD_BASE_FILE, Host
from harness.report import Operator
from kit import docker, journal
from kit.agents import bootstrap_acls
from kit.hcl_lines import parse
from sweep.certificates import Authority
from sweep.files import CONFIG_FILES, HOSTS, JOB_FILES, OBJECTS, REFERENCE
from sweep.objects import Objects

CONSUL_TOKEN = "5eed0000-0000-4000-8000-000000000001"
ORDERS = "3 orders"
TIMEOUT = 8  # a frozen agent never answers

# No fault changes these. They keep the agents from probing cloud metadata and update servers, and
# keep an idle cluster cheap. The stand-in for Envoy and the oracle need Consul's plain HTTP port.
NOMAD_DEFAULTS = """
    disable_update_check = true

    client {
      cpu_total_compute = 4000
      memory_total_mb   = 4096

      template {
        disable_file_sandbox = true
      }

      options = {
        "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean"
        "driver.allowlist"     = "raw_exec,docker"
      }
    }

    telemetry {
      collection_interval           = "10m"
      in_memory_collection_interval = "10m"
      in_memory_retention_period    = "10m"
    }
"""
CONSUL_DEFAULTS = """
    disable_update_check = true
    client_addr          = "0.0.0.0"

    performance {
      raft_multiplier = 1
    }

    gossip_lan {
      gossip_interval = "1s"
    }
"""
ARGUMENTS = {
    "nomad": ["agent", f"-config={NOMAD_BASE_FILE}", "-config=/etc/nomad.d"],
    "consul": ["agent", f"-config-file={CONSUL_BASE_FILE}", "-config-dir=/etc/consul.d"],
    "vault": ["server", "-config=/etc/vault.d"],
}
OPERATOR_CAS = "/etc/ssl/operator.pem"


class Reference:
    def __init__(self, cluster: Cluster) -> None:
        self.hosts = {name: cluster.host(name) for name in HOSTS}
        self.server, *self.workers = self.hosts.values()
        authorities = {name: Authority(name) for name in ("nomad", "consul", "vault")}
        for host in self.hosts.values():
            self._install(host, authorities)
        trusted = ssl.create_default_context(cafile=self.server.path(OPERATOR_CAS))
        self.nomad = self.server.nomad = Api(f"https://{self.server.ip}:4646", trusted, TIMEOUT)
        self.vault = Api(f"https://{self.server.ip}:8200", trusted, TIMEOUT)
        self.consul = self.server.consul
        self.objects = Objects(self.nomad, self.consul, self.vault, authorities["nomad"].pem)
        self._start_servers()
        self._start_workers()
        for name, text in JOB_FILES.items():
            self.submit(name, text)

    def operator(self, host: str) -> Operator:
        """Someone who may read everything, with a shell on this host."""
        blocks = parse(OBJECTS).body
        secrets = [it.label or "" for it in blocks if it.key == "consul_token"]
        secrets += [CONSUL_TOKEN, self.nomad.token, self.vault.token]
        return Operator(self.hosts[host], secrets=secrets)

    def submit(self, name: str, text: str) -> None:
        """Raises `RuntimeError` if Nomad refuses the job."""
        file = f"{JOBS}/{name}.nomad.hcl"
        self.server.write(file, text)
        self.server.run("timeout", "15", "nomad", "job", "run", "-detach", file)

    def restart(self, host: Host, program: str) -> None:
        host.restart(program)
        if program == "vault":
            with suppress(OSError):
                self.vault.put("/v1/sys/unseal", {"key": self._unseal_key})

    def tidy_catalog(self) -> None:
        """Consul before 1.15 cannot remove a service from the catalog once its task logged out."""
        for worker in self.workers:
            with suppress(OSError, TypeError):
                listed = self.consul.get(f"/v1/catalog/node/{worker.name}")["Services"]
                for gone in listed.keys() - worker.consul.get("/v1/agent/services").keys():
                    entry = {"Node": worker.name, "ServiceID": gone}
                    self.consul.put("/v1/catalog/deregister", entry)

    def _install(self, host: Host, authorities: dict[str, Authority]) -> None:
        host.consul.token, host.consul.timeout = CONSUL_TOKEN, TIMEOUT
        for folder in ("/srv", "/var/lib/nginx", "/tmp"):
            host.run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", folder)
        shutil.copytree(REFERENCE / "programs", host.path("/srv/bin"))
        host.run("sh", "-c", "cp -rs /usr/lib/cni /srv/cni && mkdir -m 777 /srv/reports")
        host.write("/etc/hosts", f"127.0.0.1 localhost\n{self.server.ip} registry.test\n")
        journal.start(host)
        host.write(NOMAD_BASE_FILE, NOMAD_DEFAULTS)
        host.write(CONSUL_BASE_FILE, CONSUL_DEFAULTS)
        for file in CONFIG_FILES:
            if file.host == host.name:
                host.write(file.path, file.text)
        role = "server" if host is self.server else "client"
        authorities["nomad"].issue(host, f"{role}.global.nomad")
        authorities["consul"].issue(host, f"{role}.dc1.consul")
        for authority in authorities.values():
            authority.trust_on(host)
        host.write(OPERATOR_CAS, "".join(it.pem for it in authorities.values()))
        if host is self.server:
            authorities["vault"].issue(host, "vault.test")
            host.write(
                "/etc/consul.d/root.hcl", f'acl {{ tokens {{ master = "{CONSUL_TOKEN}" }} }}'
            )

    def _start_servers(self) -> None:
        server, blocks = self.server, parse(OBJECTS).body
        server.write("/etc/registry/config.yml", docker.REGISTRY_CONFIG)
        server.start("registry", "docker-registry", "serve", "/etc/registry/config.yml")
        _start(server, "vault")
        _start(server, "consul")
        wait("Consul's ACLs are ready", lambda: self.consul.get("/v1/acl/policies"))
        for block in blocks:
            if block.key in ("consul_policy", "consul_token"):
                self.objects.write(block)
        _start(server, "nomad")
        shares = {"secret_shares": 1, "secret_threshold": 1}
        keys = wait("Vault is set up", lambda: self.vault.put("/v1/sys/init", shares))
        self.vault.token, self._unseal_key = keys["root_token"], keys["keys"][0]
        self.vault.put("/v1/sys/unseal", {"key": self._unseal_key})
        wait("Vault is active", lambda: self.vault.get("/v1/sys/health"))
        self.vault.put("/v1/sys/mounts/kv", {"type": "kv", "options": {"version": "2"}})
        bootstrap_acls(server)
        wait("Nomad has keys", lambda: self.nomad.get("/.well-known/jwks.json")["keys"])
        wait("Vault stores secrets", lambda: self.vault.get("/v1/kv/config"))
        for block in blocks:
            self.objects.write(block)
        for host in self.hosts.values():
            host.env |= {
                "NOMAD_ADDR": self.nomad.url,
                "NOMAD_CACERT": OPERATOR_CAS,
                "NOMAD_TOKEN": self.nomad.token,
                "CONSUL_HTTP_ADDR": "https://127.0.0.1:8501",
                "CONSUL_CACERT": OPERATOR_CAS,
                "CONSUL_HTTP_TOKEN": CONSUL_TOKEN,
                "VAULT_ADDR": self.vault.url,
                "VAULT_CACERT": OPERATOR_CAS,
                "VAULT_TOKEN": self.vault.token,
            }

    def _start_workers(self) -> None:
        first, second = self.workers
        second.path("/srv/orders").mkdir()
        second.path("/srv/orders/orders").write_text(f"{ORDERS}\n")
        for worker in self.workers:
            _start(worker, "consul")
            docker.start(worker)
        images = {
            f"{docker.REGISTRY}/shop/db:1.4": ["bin/db-server"],
            f"{docker.REGISTRY}/shop/api:2.1": ["bin/api-server", "www/cgi-bin/orders"],
        }
        for image, paths in images.items():
            files = {it: (REFERENCE / "programs" / Path(it).name).read_bytes() for it in paths}
            docker.build(first, image, files=files)
        for image in [*images, docker.IMAGE, docker.PAUSE]:
            first.run("docker", "push", image)
        for worker in self.workers:
            _start(worker, "nomad")
        self.server.wait_nodes(len(self.workers))


def _start(host: Host, program: str) -> None:
    journal.start_logging(host, program, *ARGUMENTS[program])
