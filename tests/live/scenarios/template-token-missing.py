"""Since Nomad 1.10, a task without a Consul identity no longer renders with the client's token.

That token may read everything, but a key still never arrives and a range is empty. Consul has no
auth method yet, so the fix creates one.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.consul_acl import NOMAD_SERVER_RULES, guarded_single, rules
from kit.jobs import IDLE, addresses, job, template
from kit.probes import (
    rendered,
    wait_all_well,
    wait_consul_green,
    wait_deployed,
    wait_template_blocked,
)

FOLLOWS = ["template-token-missing"]
RULE = "template-token-missing"


def play(cluster):
    host, consul = guarded_single(cluster, NOMAD_SERVER_RULES + rules(key="read"))
    host.consul.put("/v1/kv/app/colour", b"red")
    wait_consul_green(host)
    host.submit("app", job("app", task=IDLE + template('{{ key "app/colour" }}')))
    wait_template_blocked(host, "app", "kv.block(app/colour)")
    yield Broken(host, rule=RULE, mentions=["app/colour", "task_identity"], secrets=consul.secrets)

    host.submit("app", job("app", task=IDLE + template(addresses("consul"))))
    wait_deployed(host, "app")
    wait("the range is empty", lambda: not rendered(host, "app").strip())
    yield Broken(host, rule=RULE, mentions=["consul", "task_identity"], secrets=consul.secrets)

    follow(host)
    wait("the instance is rendered", lambda: "server " in rendered(host, "app"))
    wait_all_well(host)
    yield Healthy(host, secrets=consul.secrets)
