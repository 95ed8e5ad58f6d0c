"""A template's token may read services but not nodes, so Consul hides every instance from it.

Consul answers such a query with an empty list and no error. This Nomad version renders templates
with the token in the client's consul block. The operator's own token sees the passing instance.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.consul_acl import guarded_single, rules
from kit.jobs import IDLE, addresses, job, template, web_job
from kit.probes import passing, rendered, wait_consul_green, wait_deployed

FOLLOWS = ["template-range-empty"]
NOMAD = "1.6.3"
OTHER_RULES = rules(agent="read", service="write", key="read") + 'acl = "write"\n'


def play(cluster):
    host, consul = guarded_single(cluster, OTHER_RULES)
    host.submit("orders", web_job("orders", 'name = "orders-api"'))
    wait("the operator sees a passing instance", lambda: passing(host, "orders-api"))
    host.submit("proxy", job("proxy", task=IDLE + template(addresses("orders-api"))))
    wait_deployed(host, "orders", "proxy")
    wait("the range is empty", lambda: not rendered(host, "proxy").strip())
    wait_consul_green(host)
    yield Broken(
        host,
        rule="template-range-empty",
        mentions=["orders-api", "node:read|node_prefix"],
        secrets=consul.secrets,
    )

    follow(host, blanks={"<POLICY>": "nomad-agents"})
    wait("the instance is rendered", lambda: f"server {host.ip}:" in rendered(host, "proxy"))
    wait("the proxy runs", lambda: host.allocs("proxy"))
    # The token has kept its write access.
    host.run("nomad", "job", "stop", "orders")
    wait("the service is deregistered", lambda: not passing(host, "orders-api"))
    host.run("nomad", "job", "run", "/etc/jobs/orders.nomad.hcl")
    wait("the service is registered again", lambda: passing(host, "orders-api"))
    wait("the instance is rendered", lambda: f"server {host.ip}:" in rendered(host, "proxy"))
    yield Healthy(host, secrets=consul.secrets)
