"""On Nomad 1.11, a sidecar gets a token only with both a service identity and a client token.

First, the servers give services no identity. Later, the identity exists and logs in to Consul. But
the client has no consul.token, so Nomad never gives the login's token to the sidecar.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.consul_acl import NOMAD_CLIENT_RULES, give_nomad_token, guarded_mesh
from kit.mesh import connect_job, wait_sidecar_denied, wait_sidecar_token
from kit.probes import current_alloc, replace_alloc, wait_all_well

FOLLOWS = ["connect-token-missing"]
RULE = "connect-token-missing"


def play(cluster):
    server, worker, consul = guarded_mesh(cluster)
    secrets = consul.secrets
    consul.allow_service_logins()
    client_token = consul.token("nomad-client", NOMAD_CLIENT_RULES)

    def start_worker(token):
        give_nomad_token(worker, token)
        worker.start_nomad()
        wait("the worker is up", lambda: worker.nomad.get("/v1/agent/health")["client"]["ok"])
        server.wait_nodes(1)

    start_worker(client_token)
    job_token = consul.token("dashboard", 'service_prefix "dashboard" { policy = "write" }')
    worker.submit("dashboard", connect_job("dashboard", job_token))
    wait_sidecar_denied(worker, current_alloc(server, "dashboard"))
    yield Broken(worker, rule=RULE, mentions=["dashboard", "service_identity"], secrets=secrets)

    follow(consul.admin(worker))
    secrets.append(wait_sidecar_token(worker, current_alloc(server, "dashboard")))
    wait_all_well(server)
    yield Healthy(worker, secrets=secrets)

    start_worker(token="")
    wait_sidecar_denied(worker, replace_alloc(server, "dashboard"))
    yield Broken(worker, rule=RULE, mentions=["dashboard", "worker-1"], secrets=secrets)

    follow(consul.admin(worker))
    secrets.append(wait_sidecar_token(worker, current_alloc(server, "dashboard")))
    wait_all_well(server)
    yield Healthy(worker, secrets=secrets)
