"""The API of an agent that does not join gives no answer, or denies every token.

With auto_encrypt, Consul opens no port before its servers have given it a certificate. With ACLs,
a Nomad client must ask its servers about each token. Last, a client seeks its servers in a Consul
whose certificate it refuses.
"""

from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, bootstrap_acls, consul_server, start_consul, wait_takes_nodes
from kit.hcl import block
from kit.joining import (
    OTHERS,
    OURS,
    consul_tls,
    consul_worker,
    issue_certificates,
    nomad_tls,
    nomad_worker,
    restart,
    wait_alive,
)
from kit.probes import wait_at_rest

ACLS = block("acl", "enabled = true")
ISSUES = block("auto_encrypt", "allow_tls = true") + block("connect", "enabled = true")
ASKS_FAILED = "AutoEncrypt.Sign RPC failed"


def auto_encrypt(ca):
    asks = block("auto_encrypt", "tls = true") + block("ports", "https = 8501")
    return f'ca_file = "{ca}/consul-agent-ca.pem"\nverify_outgoing = true\n{asks}'


def play(cluster):
    server, worker = cluster.host("server"), cluster.host("worker-1")
    issue_certificates(server, worker)
    start_consul(server, consul_server(server), consul_tls("dc1-server"))
    restart(server, "nomad", NOMAD_SERVER + ACLS + nomad_tls("global-server"))
    bootstrap_acls(server)
    wait_takes_nodes(server)
    worker.env["NOMAD_TOKEN"] = worker.nomad.token = server.nomad.token
    on_server = {"NOMAD_ADDR": server.nomad.url}

    def broken(rule, *mentions, **options):
        return Broken(worker, rule=rule, mentions=mentions, secrets=[server.nomad.token], **options)

    consul_worker(worker, server, auto_encrypt(OURS), ASKS_FAILED)
    yield broken("agent-tls-refused", "auto_encrypt.allow_tls", env=on_server)
    start_consul(server, consul_server(server), consul_tls("dc1-server") + ISSUES)
    consul_worker(worker, server, auto_encrypt(OTHERS), "unknown authority")
    yield broken("agent-tls-refused", OTHERS, env=on_server)
    consul_worker(worker, server, auto_encrypt(OURS))
    wait_alive(server, worker)

    nomad_worker(worker, server, ACLS + nomad_tls("global-client", ca=OTHERS), "error registering")
    yield broken("agent-tls-refused", "tls.ca_file", OTHERS)

    seeks = block("client", "enabled = true") + nomad_tls("global-client")
    link = block("consul", 'address = "127.0.0.1:8501"', "ssl = true")
    restart(worker, "nomad", seeks + link, "error discovering nomad servers")
    yield broken("client-not-registered", "agent-tls-refused", "consul.ca_file")

    nomad_worker(worker, server, ACLS + nomad_tls("global-client"))
    wait_at_rest(worker)
    yield Healthy(worker)
