"""Consul denies by default and a Nomad client has no consul.token, so sidecars get no token.

The Consul agent's default token lets Nomad register services, and the job sets CONSUL_HTTP_TOKEN.
Neither reaches the sidecar: Nomad asks for a sidecar token only when the client has one itself.
"""

from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.consul_acl import guarded_mesh
from kit.mesh import connect_job, wait_sidecar_denied, wait_sidecar_token
from kit.probes import current_alloc, wait_all_well

FOLLOWS = ["connect-env-override", "connect-token-missing"]
NOMAD = "1.6.3"


def play(cluster):
    server, worker, consul = guarded_mesh(cluster)
    secrets = consul.secrets
    worker.start_nomad()
    server.wait_nodes(1)
    job_token = consul.token("dashboard", 'service_prefix "dashboard" { policy = "write" }')
    worker.submit("dashboard", connect_job("dashboard", job_token))

    wait_sidecar_denied(worker, current_alloc(server, "dashboard"))
    mentions = ["dashboard", "worker-1"]
    yield Broken(worker, rule="connect-token-missing", mentions=mentions, secrets=secrets)

    # As from a bastion: the worker's own APIs are firewalled, and only the servers answer.
    worker.shut_out(server)
    yield Broken(server, rule="connect-token-missing", mentions=mentions, secrets=secrets)
    worker.run("iptables", "-F", "INPUT")

    follow(consul.admin(worker))
    follow(worker, "connect-env-override")
    assert worker.path("/etc/jobs/dashboard.nomad.hcl").read_text().count(job_token) == 1
    secrets.append(wait_sidecar_token(worker, current_alloc(server, "dashboard")))
    wait_all_well(server)
    yield Healthy(worker, secrets=secrets)
