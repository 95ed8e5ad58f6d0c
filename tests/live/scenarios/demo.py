"""The cluster behind `nclu --demo`, with six faults at once whose causes Nomad does not show.

The operator is on worker-1, which does not load the file with its host network, and has no Consul
token for sidecars. A check probes a different address from its service's, nginx asks for a tag that
no instance has, and a CSI plugin expects a controller that was scaled away. A container's script
has Windows line endings.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Exactly, Fault, let_settle
from kit import docker
from kit.agents import nomad_client, start_nomad
from kit.consul_acl import NOMAD_CLIENT_RULES, give_nomad_token, guarded_mesh
from kit.csi import plugin_job, wait_counts
from kit.hcl import block
from kit.jobs import IDLE, bridge, http_check, job, listen, port, template, web_job
from kit.mesh import connect_job, wait_sidecar_denied
from kit.probes import current_alloc, passing, rendered, wait_deployed
from kit.proxy import UPSTREAMS

NOMAD = "1.6.3"
CONTAINERS = True
FOLLOWS = [
    "task-program-unusable",
    "check-address-mismatch",
    "config-file-not-loaded",
    "connect-token-missing",
    "template-range-empty",
    "csi-count-stale",
]
SLOW_RETRIES = block("restart", "attempts = 1", 'delay = "2s"') + block(
    "reschedule", 'delay = "5m"'
)
NETWORKS = block("client", block('host_network "private-1"', 'interface = "ens10"'))
EXPORTER = job(
    "node-exporter",
    kind="system",
    group=port("metrics", "static = 9100", 'host_network = "private-1"'),
)
STOREFRONT = job(
    "storefront",
    group=bridge('port "http" {}')
    + block(
        "service",
        'name = "storefront"',
        'port = "8080"',
        'address_mode = "alloc"',
        http_check("/", 'name = "storefront-alive"', 'port = "http"'),
    ),
    task=listen("8080"),
)
NGINX = job(
    "nginx",
    task=IDLE
    + template(
        UPSTREAMS.replace("QUERY", 'service "production.orders-api"'), file="upstreams.conf"
    ),
)
MAILER_IMAGE = f"{docker.REGISTRY}/mailer:2.1"
MAILER = job("mailer", group=SLOW_RETRIES, task=docker.container(None, image=MAILER_IMAGE))
FAULTS = [
    Fault(["task-program-unusable"], ["mailer", "CRLF"]),
    Fault(["check-address-mismatch"], ["storefront"]),
    Fault(["config-file-not-loaded", "host-network-missing"], ["networks.hcl", "node-exporter"]),
    Fault(["connect-token-missing"], ["dashboard", "worker-1"]),
    Fault(["template-range-empty"], ["nginx", "orders-api", "production"]),
    Fault(["csi-count-stale"], ["aws-ebs", "ebs-controller"]),
]


def controller(count):
    return plugin_job("ebs-controller", "controller", "aws-ebs", count, ["--linger", "15"])


def play(cluster):
    server, worker, consul = guarded_mesh(cluster)
    worker.add_nic("ens10", "192.168.50.11/24")
    worker.write("/etc/nomad.d/config/networks.hcl", NETWORKS)
    docker.start(worker)
    docker.configure(worker)
    script = {"start.sh": b"#!/bin/sh\r\nexec sleep 86400\r\n"}
    docker.build(worker, MAILER_IMAGE, 'ENTRYPOINT ["/start.sh"]', files=script)
    worker.start_nomad()
    server.wait_nodes(1)
    server.submit("dashboard", connect_job("dashboard"))
    wait_sidecar_denied(worker, current_alloc(server, "dashboard"))
    server.submit("orders", web_job("orders", 'name = "orders-api"', 'tags = ["prod"]'))
    server.submit("storefront", STOREFRONT)
    server.submit("nginx", NGINX)
    wait_deployed(server, "orders", "nginx")
    assert "server" not in rendered(worker, "nginx", "upstreams.conf")

    other = cluster.host("worker-2")
    consul.join(other)
    other.add_nic("ens10", "192.168.50.12/24")
    other.write("/etc/nomad.d/networks.hcl", NETWORKS)
    give_nomad_token(other, consul.token("nomad-client", NOMAD_CLIENT_RULES))
    start_nomad(other, nomad_client(server))
    server.wait_nodes(2)
    server.submit("node-exporter", EXPORTER)
    server.submit("ebs-nodes", plugin_job("ebs-nodes", "node", "aws-ebs"))
    server.submit("ebs-controller", controller(2))
    wait_counts(server, "aws-ebs", controllers="2/2", nodes="2/2")
    wait_deployed(server, "ebs-controller")
    server.submit("ebs-controller", controller(1))
    wait_deployed(server, "ebs-controller")
    server.submit("mailer", MAILER)
    let_settle()

    wait_counts(server, "aws-ebs", controllers="1/2", nodes="2/2")
    assert [alloc["NodeName"] for alloc in server.allocs("node-exporter")] == ["worker-2"]
    assert not passing(server, "storefront")
    yield Exactly(worker, FAULTS, secrets=consul.secrets)

    # No stage follows, because each would be recorded as the demo.
    rebuilt = f"{docker.REGISTRY}/mailer:2.2"
    script = {"start.sh": b"#!/bin/sh\nexec sleep 86400\n"}
    docker.build(worker, rebuilt, 'ENTRYPOINT ["/start.sh"]', files=script)
    follow(consul.admin(worker), blanks={"<IMAGE>": rebuilt})
    wait_deployed(server, "mailer", "storefront", "nginx")
    wait("the exporter runs on both nodes", lambda: len(server.allocs("node-exporter")) == 2)
    wait_counts(server, "aws-ebs", controllers="1/1", nodes="2/2")
