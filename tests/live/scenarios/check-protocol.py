"""Each app answers, and each check fails: its scheme, host name or TLS does not fit the app."""

from harness.api import wait
from harness.follow import follow
from harness.host import TOOLS
from harness.stages import Exactly, Fault, Healthy, let_settle
from kit.agents import single
from kit.hcl import block
from kit.jobs import command, job, port
from kit.probes import wait_all_well, wait_running

FOLLOWS = ["check-protocol-mismatch"]
HTTP = 'type = "http"\npath = "/"\n'
HTTPS = HTTP + 'protocol = "https"\n'
TRUSTING = HTTPS + "tls_skip_verify = true"
# Go's server answers plain HTTP with a 400. Consul's agent is such a server.
GO_SERVER = """
    cert_file = "/etc/named/cert.pem"
    key_file  = "/etc/named/key.pem"

    ports {
      https = 8501
    }
"""

# For each job: its app, its registry, a check that fails, and what nclu must say.
JOBS = {
    "wants-plain": ("plain", "consul", HTTPS, "remove protocol"),
    "wants-tls": ("tls", "consul", HTTP, 'protocol = "https"'),
    "says-tls": ("go", "consul", HTTP, 'protocol = "https"'),
    "named": ("go", "consul", HTTPS, "tls_server_name"),
    "private-ca": ("tls", "nomad", HTTPS, "tls_skip_verify"),
    "mutual": ("mutual", "consul", TRUSTING, "client certificate"),
    "virtual-host": ("virtual-host", "nomad", HTTP, "Host header"),
    "redirects": ("redirects", "consul", HTTP, "redirect"),
    "database": ("database", "consul", HTTP, 'type = "tcp"'),
    "rpc": ("grpc", "consul", 'type = "grpc"', "grpc.health.v1"),
}


def certificate(host, folder, name):
    subject = ["-subj", "/CN=shop.test", "-addext", f"subjectAltName={name}"]
    files = ["-keyout", f"{folder}/key.pem", "-out", f"{folder}/cert.pem"]
    host.run("mkdir", "-p", folder)
    host.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *files)


def submit(host, name):
    app, provider, check, _ = JOBS[name]
    task = command("python3", f"{TOOLS}/standins/web.py", app, "${NOMAD_PORT_http}")
    if app == "go":
        task = command("socat", "TCP-LISTEN:${NOMAD_PORT_http},fork", "TCP:127.0.0.1:8501")
    probe = block("check", check, 'interval = "2s"', 'timeout = "3s"')
    settings = [f'name = "{name}"', f'provider = "{provider}"', 'port = "http"', probe]
    host.submit(name, job(name, group=port("http") + block("service", *settings), task=task))


def play(cluster):
    host = cluster.host("node-1")
    certificate(host, "/etc/web", f"IP:{host.ip}")
    certificate(host, "/etc/named", "DNS:shop.test")
    single(cluster, consul=GO_SERVER, host=host)
    for name in JOBS:
        submit(host, name)
    wait("every job runs", lambda: all(host.allocs(name) for name in JOBS))
    let_settle()
    rules = ["check-protocol-mismatch", "service-no-passing-instances"]
    yield Exactly(host, [Fault(rules, [f'"{name}"', it[3]]) for name, it in JOBS.items()])

    follow(host, blanks={"<PATH>": "/health", "<HOST_NAME>": "shop.test"})
    for name in JOBS:
        wait_running(host, name)
    wait_all_well(host)
    yield Healthy(host)
