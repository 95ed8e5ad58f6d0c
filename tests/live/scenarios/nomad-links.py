"""A Nomad client cannot use Consul or Vault: the name, the CA or the token is not accepted."""

import uuid

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import vault
from kit.agents import NOMAD_SERVER, node, nomad_client
from kit.consul_acl import NOMAD_SERVER_RULES, GuardedConsul
from kit.hcl import block
from kit.jobs import job
from kit.joining import OTHERS, OURS, issue_certificates, restart
from kit.probes import wait_all_well, wait_blocked

FOLLOWS = ["agent-tls-refused", "agent-token-refused"]
CONDA = vault.CONDA
CERT, KEY = f"{OURS}/dc1-server-consul-0.pem", f"{OURS}/dc1-server-consul-0-key.pem"
HTTPS = f'cert_file = "{CERT}"\nkey_file = "{KEY}"\n' + block("ports", "https = 8501")
VAULT = (vault.SERVER % "https://127.0.0.1:8200").replace(
    "tls_disable = true", f'tls_cert_file = "{CERT}"\n      tls_key_file = "{KEY}"'
)


def link(product, address, ca, *settings):
    return block(
        product, f'address = "{address}"', f'ca_file = "{ca}/consul-agent-ca.pem"', *settings
    )


def play(cluster):
    host = cluster.host("node-1")
    issue_certificates(host)
    consul = GuardedConsul(host, site=HTTPS)
    token = consul.token("nomad", NOMAD_SERVER_RULES)
    host.env["CONSUL_HTTP_TOKEN"] = consul.management
    host.write("/etc/vault.d/vault.hcl", VAULT)
    host.start("vault", "vault", "server", "-config=/etc/vault.d")

    def start(ip="127.0.0.1", ca=OURS, secret=token, vault_block=""):
        to_consul = link("consul", f"{ip}:8501", ca, "ssl = true", f'token = "{secret}"')
        settings = NOMAD_SERVER + nomad_client(host) + to_consul + vault_block
        restart(host, "nomad", settings, "node registration complete")

    def refused(rule, *mentions):
        return Broken(host, rule=rule, mentions=mentions, secrets=consul.secrets)

    def follow_until_detected(product):
        follow(host, blanks={"<CA_FILE>": f"{OURS}/consul-agent-ca.pem"})
        key = f"{product}.version"
        wait(f"the node sees {product}", lambda: node(host, host.name)["Attributes"][key])

    start(ip=host.ip)
    host.submit("shop", job("shop", group=block("service", 'name = "shop"')))
    wait_blocked(host, "shop", "consul.version")
    yield refused("consul-not-detected", "agent-tls-refused", host.ip, "127.0.0.1")
    host.run("nomad", "job", "stop", "-purge", "-detach", "shop")
    follow_until_detected("consul")
    start(ca=OTHERS)
    yield refused("agent-tls-refused", "consul.ca_file", OTHERS)
    follow_until_detected("consul")
    consul.secrets.append(str(uuid.uuid4()))
    start(secret=consul.secrets[-1])
    yield refused("agent-token-refused", "consul.token", "not know")
    follow_until_detected("consul")

    start(vault_block=link("vault", f"https://{host.ip}:8200", OURS, "enabled = true"))
    yield refused("agent-tls-refused", "vault.address", host.ip, "server.dc1.consul")
    follow_until_detected("vault")
    start(vault_block=link("vault", "https://127.0.0.1:8200", OTHERS, "enabled = true"))
    yield refused("agent-tls-refused", "vault.ca_file", OTHERS)
    follow_until_detected("vault")
    wait_all_well(host)
    yield Healthy(host, secrets=consul.secrets)
