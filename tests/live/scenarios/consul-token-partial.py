"""The operator's Consul token sees only part of a healthy catalog. The rest is not missing.

Consul filters its responses without an error. Depending on the token, it returns one service, or
names without instances. Without a token, it returns nothing.
"""

from harness.api import Api, wait
from harness.stages import Blind, Healthy
from kit.consul_acl import NOMAD_SERVER_RULES, guarded_single, rules
from kit.hcl import block
from kit.jobs import IDLE, addresses, job, template, web_job
from kit.probes import rendered, wait_all_well

NOMAD = "1.6.3"  # renders templates with the client's own token
ONE_SERVICE = rules(agent="read", node="read") + block('service "orders-api"', 'policy = "read"')


def play(cluster):
    host, consul = guarded_single(cluster, NOMAD_SERVER_RULES)
    host.submit("orders", web_job("orders", 'name = "orders-api"'))
    host.submit("billing", web_job("billing", 'name = "billing-api"'))
    host.submit("proxy", job("proxy", task=IDLE + template(addresses("billing-api"))))
    wait("the template lists the service", lambda: host.ip in rendered(host, "proxy"))
    wait_all_well(host)
    yield Healthy(host, secrets=consul.secrets)

    def instances(token, service):
        api = Api(host.consul.url)
        api.token = token
        return len(api.get(f"/v1/health/service/{service}"))

    # A token, how many instances of orders-api it sees, and its missing permission.
    narrow = [
        (consul.token("one-service", ONE_SERVICE), 1, "service:read"),
        (consul.token("no-nodes", rules(agent="read", service="read")), 0, "node:read"),
        ("", 0, "node:read"),
    ]
    for token, orders, lacking in narrow:
        assert (instances(token, "orders-api"), instances(token, "billing-api")) == (orders, 0)
        env = {"CONSUL_HTTP_TOKEN": token}
        yield Blind(host, env=env, mentions=["CONSUL_HTTP_TOKEN", lacking], secrets=consul.secrets)
