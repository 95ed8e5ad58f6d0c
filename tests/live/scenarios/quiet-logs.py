"""Twenty runs against a healthy cluster with mutual TLS and ACLs add nothing to the agents' logs.

The runs come from the server, from the client and from a laptop, with the tokens that
`nclu policy` describes.
"""

import re
import ssl
import time

from harness.api import Api, wait
from harness.report import Operator, expect
from harness.stages import Claim, Healthy
from kit.agents import NOMAD_SERVER, bootstrap_acls, wait_takes_nodes
from kit.consul_acl import NOMAD_SERVER_RULES, GuardedConsul, acl_block
from kit.hcl import block
from kit.joining import (
    OURS,
    consul_tls,
    consul_worker,
    issue_certificates,
    nomad_tls,
    nomad_worker,
    restart,
)
from kit.probes import passing, wait_running
from kit.proxy import backend_job

RUNS = 20
HTTPS = "verify_incoming_https = true\n" + block("ports", "https = 8501", "grpc = 8502")
ACLS = block("acl", "enabled = true")
MUTUAL = ("http = true", "verify_https_client = true")
NOMAD_CLI = (f"{OURS}/global-cli-nomad.pem", f"{OURS}/global-cli-nomad-key.pem")
FILES = {
    "NOMAD_CACERT": f"{OURS}/nomad-agent-ca.pem",
    "NOMAD_CLIENT_CERT": NOMAD_CLI[0],
    "NOMAD_CLIENT_KEY": NOMAD_CLI[1],
    "CONSUL_CACERT": f"{OURS}/consul-agent-ca.pem",
    "CONSUL_CLIENT_CERT": f"{OURS}/dc1-client-consul-0.pem",
    "CONSUL_CLIENT_KEY": f"{OURS}/dc1-client-consul-0-key.pem",
}


def complaints(hosts):
    lines = (
        line for host in hosts for it in ("nomad", "consul") for line in host.output(it).split("\n")
    )
    return {line for line in lines if re.search(r"\[(WARN|ERROR)\]|handshake error", line)}


def play(cluster):
    server, worker, laptop = (cluster.host(name) for name in ("server", "worker-1", "laptop"))
    issue_certificates(server, worker, laptop)
    consul = GuardedConsul(server, site=consul_tls("dc1-server") + HTTPS)
    token = consul.token("agents", NOMAD_SERVER_RULES)
    consul_worker(worker, server, consul_tls("dc1-client") + HTTPS + acl_block("deny", agent=token))
    for host in (server, worker):
        host.write("/etc/nomad.d/consul.hcl", block("consul", f'token = "{token}"'))
        host.env |= FILES | {"NOMAD_ADDR": "https://127.0.0.1:4646"}
        host.env["CONSUL_HTTP_ADDR"] = "https://127.0.0.1:8501"
    laptop.env |= FILES | {
        "NOMAD_ADDR": f"https://{server.ip}:4646",
        "NOMAD_TLS_SERVER_NAME": "server.global.nomad",
        "CONSUL_HTTP_ADDR": f"https://{server.ip}:8501",
        "CONSUL_TLS_SERVER_NAME": "server.dc1.consul",
    }
    restart(server, "nomad", NOMAD_SERVER + ACLS + nomad_tls("global-server", *MUTUAL), "started")
    context = ssl.create_default_context(cafile=server.path(FILES["NOMAD_CACERT"]))
    context.load_cert_chain(*map(server.path, NOMAD_CLI))
    context.check_hostname = False
    server.nomad = Api(f"https://{server.ip}:4646", context)
    bootstrap_acls(server)
    wait_takes_nodes(server)
    nomad_worker(worker, server, ACLS + nomad_tls("global-client", *MUTUAL))
    server.submit("shop", backend_job())
    wait_running(server, "shop")
    wait("the service passes", lambda: passing(server, "orders-api"))

    policy = server.run("nclu", "policy", "nomad").stdout
    server.nomad.put("/v1/acl/policy/nclu", {"Name": "nclu", "Rules": policy})
    made = server.nomad.put("/v1/acl/token", {"Type": "client", "Policies": ["nclu"]})
    tokens = {
        "NOMAD_TOKEN": made["SecretID"],
        "CONSUL_HTTP_TOKEN": consul.token("nclu", server.run("nclu", "policy", "consul").stdout),
    }
    wait("both have a coordinate", lambda: len(server.consul.get("/v1/coordinate/nodes")) == 2)

    def leaves_no_trace(operator: Operator):
        before = complaints([server, worker])
        for _ in range(RUNS):
            operator.report("doctor").expect_code(0)
        time.sleep(1)  # an agent logs a connection that ends after nclu has exited
        added = complaints([server, worker]) - before
        expect(not added, "\n".join(sorted(added)))

    for host in (server, worker, laptop):
        yield Claim(host, leaves_no_trace, env=tokens)
    yield Healthy(worker, env=tokens, secrets=consul.secrets)

    def stays_quiet_without_trust(operator):
        before = complaints([server, worker])
        saved = operator.run("nclu", "snapshot", "-").stdout
        expect(f"{worker.ip}:4646 has a certificate from an unknown CA" in saved, "no refusal")
        time.sleep(1)
        added = [line for line in complaints([server, worker]) - before if "handshake" in line]
        expect(not added, "\n".join(added))

    # This laptop trusts only the server's own certificate, and so not the client's.
    pinned = {"NOMAD_CACERT": f"{OURS}/global-server-nomad.pem"}
    yield Claim(laptop, stays_quiet_without_trust, env=tokens | pinned)
