"""Nomad's Consul token may register only Nomad itself, so a job's service never appears.

The allocation runs and its deployment succeeds, because the service has no check to wait for.
"""

import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.consul_acl import guarded_single, rules
from kit.hcl import block
from kit.jobs import http_service, job, listen
from kit.probes import passing, wait_consul_green, wait_deployed

FOLLOWS = ["service-not-registered"]
TOO_WEAK = rules(agent="read", node="write", service="read") + block(
    'service_prefix "nomad"', 'policy = "write"'
)
JOB = job("invoices", group=http_service('name = "invoices-http"'), task=listen())


def play(cluster):
    host, consul = guarded_single(cluster, TOO_WEAK)
    wait_consul_green(host)

    host.submit("invoices", JOB)
    wait_deployed(host, "invoices")
    time.sleep(10)  # a registration that is allowed takes well under a second

    def absent():
        on_agent = [s["Service"] for s in host.consul.get("/v1/agent/services").values()]
        return "invoices-http" not in [*on_agent, *host.consul.get("/v1/catalog/services")]

    wait("the job runs without its service", lambda: host.allocs("invoices") and absent())
    yield Broken(
        host,
        rule="service-not-registered",
        mentions=["invoices-http", "service:write|service_prefix"],
        secrets=consul.secrets,
    )

    follow(host, blanks={"<ACCESSOR_ID>": consul.accessor("nomad-agents")})
    wait("the service is registered", lambda: passing(host, "invoices-http"))
    yield Healthy(host, secrets=consul.secrets)
