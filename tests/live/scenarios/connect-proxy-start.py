"""Four faults, one at a time, that keep a placed sidecar from getting its first configuration.

In turn: the client sends gRPC to a port where Consul does not listen, the service's identity has no
auth method to log in to, HTTPS also turns on TLS for Consul's gRPC port, and the client has no
consul program to write the bootstrap file.
"""

from harness.api import wait
from harness.follow import follow
from harness.host import NOMAD_BASE_FILE, TOOLS
from harness.programs import SYSTEM_PATH
from harness.stages import Broken, Healthy
from kit.agents import consul_client, start_consul
from kit.consul_acl import NOMAD_CLIENT_RULES, guarded_mesh
from kit.hcl import block
from kit.mesh import connect_job
from kit.probes import alloc_file, current_alloc, newest_alloc, only_failing_check, wait_all_well

FOLLOWS = [
    "connect-bootstrap-failed",
    "connect-grpc-unreachable",
    "connect-tls-mismatch",
    "identity-login-broken",
]
IDENTITY = block("identity", 'aud = ["consul.io"]')
DASHBOARD = connect_job("dashboard").replace('port = "9002"', f'port = "9002"\n{IDENTITY}', 1)
CERTIFICATES = (
    "mkdir /etc/tls && cd /etc/tls && consul tls ca create && consul tls cert create -client"
)
IMPATIENT = block("client", 'meta = { "consul.service_preflight_check.timeout" = "3s" }')
CA = "/etc/tls/consul-agent-ca.pem"
SSL = ['address = "localhost:8501"', "ssl = true", f'ca_file = "{CA}"']
HTTPS = """
    cert_file = "/etc/tls/dc1-client-consul-0.pem"
    key_file  = "/etc/tls/dc1-client-consul-0-key.pem"

    connect {
      enabled = true
    }

    ports {
      grpc  = 8502
      https = 8501
    }
"""


def play(cluster):
    server, worker, consul = guarded_mesh(cluster)
    secrets = consul.secrets
    consul.allow_service_logins()
    token = f'token = "{consul.token("nomad-client", NOMAD_CLIENT_RULES)}"'

    def restart(*settings, path=f"{TOOLS}/bin:{SYSTEM_PATH}"):
        """Starts the client with these Consul settings, and starts the job again."""
        if server.nomad.get("/v1/jobs"):
            server.run("nomad", "job", "stop", "-detach", "-purge", "dashboard")
            services = "/v1/catalog/services"
            wait("its service is gone", lambda: "dashboard" not in server.consul.get(services))
        worker.write("/etc/nomad.d/consul.hcl", block("consul", token, *settings))
        configs = [f"-config={NOMAD_BASE_FILE}", "-config=/etc/nomad.d"]
        worker.start("nomad", "env", f"PATH={path}", f"{TOOLS}/bin/nomad", "agent", *configs)
        wait("the worker is up", lambda: worker.nomad.get("/v1/agent/health")["client"]["ok"])
        server.wait_nodes(1)
        server.submit("dashboard", DASHBOARD)

    def wait_unavailable():
        alloc = current_alloc(server, "dashboard")
        log = alloc_file(worker, alloc, "alloc/logs/connect-proxy-dashboard.stderr.0")
        wait("the sidecar gets no answer", lambda: "closed: 14," in log.read_text())
        only_failing_check(worker, "dashboard-sidecar-proxy")

    def wait_listening():
        path = "/v1/health/connect/dashboard?passing"
        wait("the sidecar listens", lambda: server.consul.get(path))
        wait_all_well(server)

    def wait_event(text):
        wait(text, lambda: text in str(newest_alloc(server, "dashboard")["TaskStates"]))

    restart('grpc_address = "127.0.0.1:8503"')
    wait_unavailable()
    yield Broken(
        worker, rule="connect-grpc-unreachable", mentions=["8503", "8502"], secrets=secrets
    )

    follow(worker)
    wait_listening()
    yield Healthy(worker, secrets=secrets)

    restart('service_auth_method = "workloads"')
    wait_event("failed to derive Consul token")
    yield Broken(worker, rule="identity-login-broken", mentions=["workloads"], secrets=secrets)
    follow(worker)
    wait_listening()

    worker.run("sh", "-c", CERTIFICATES)
    start_consul(worker, consul_client(worker, server), HTTPS)
    restart()
    wait_unavailable()
    yield Broken(
        worker, rule="connect-tls-mismatch", mentions=["dashboard", "ssl"], secrets=secrets
    )
    follow(worker, blanks={"<CA_FILE>": CA})
    wait_listening()

    worker.run("mkdir", "/run/bin")
    worker.write("/etc/nomad.d/impatient.hcl", IMPATIENT)
    restart(*SSL, path=f"/run/bin:{SYSTEM_PATH}")
    wait_event("executable file not found")
    yield Broken(worker, rule="connect-bootstrap-failed", mentions=["PATH"], secrets=secrets)
    follow(
        worker,
        "connect-bootstrap-failed",
        blanks={"<BINARY>": f"{TOOLS}/bin/consul", "<DIRECTORY>": "/run/bin"},
    )
    wait_listening()
