"""The API of an agent that does not join gives no answer, or denies every token.

With auto_encrypt, Consul opens no port before its servers have given it a certificate. With ACLs,
a Nomad client must ask its servers about each token. Last, a client seeks its servers in a Consul
whose certificate it refuses.
"""

from harness.follow import follow
from harness.report import Operator
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, bootstrap_acls, consul_server, start_consul, wait_takes_nodes
from kit.hcl import block
from kit.joining import (
    OTHERS,
    OURS,
    consul_tls,
    consul_worker,
    issue_certificates,
    leave,
    nomad_tls,
    nomad_worker,
    purge,
    restart,
    right_files,
    wait_alive,
    wait_ready,
)
from kit.probes import wait_at_rest

FOLLOWS = ["agent-tls-refused"]
ACLS = block("acl", "enabled = true")
MESH_CA = "/etc/pki/mesh-ca.pem"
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
    follow(Operator(worker, env=on_server))
    wait_alive(server, worker)
    leave(worker)
    consul_worker(worker, server, auto_encrypt(OTHERS), "unknown authority")
    yield broken("agent-tls-refused", OTHERS, env=on_server)
    follow(Operator(worker, env=on_server), blanks=right_files("consul", "dc1-client"))
    wait_alive(server, worker)

    nomad_worker(worker, server, ACLS + nomad_tls("global-client", ca=OTHERS), "error registering")
    yield broken("agent-tls-refused", "tls.ca_file", OTHERS)
    follow(worker, blanks=right_files("nomad", "global-client"))
    wait_ready(server, worker)
    purge(server, worker)

    seeks = block("client", "enabled = true") + nomad_tls("global-client")
    link = block("consul", 'address = "127.0.0.1:8501"', "ssl = true")
    restart(worker, "nomad", seeks + link, "error discovering nomad servers")
    yield broken("client-not-registered", "agent-tls-refused", "consul.ca_file")
    worker.write(MESH_CA, server.consul.get("/v1/connect/ca/roots")["Roots"][0]["RootCert"])
    follow(worker, blanks={"<CA_FILE>": MESH_CA})
    wait_ready(server, worker)
    wait_at_rest(worker)
    yield Healthy(worker)
