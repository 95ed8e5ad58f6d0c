"""Workloads log in to Consul, but their tokens do not allow what they need.

In turn: a key and a service that the tasks' policy does not cover, a service that falls under the
binding rule for tasks, a service with capitals, a terminating gateway, a policy that loses the key
of a running job, and no task_identity.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.consul_acl import rules
from kit.hcl import block
from kit.identity import (
    CLAIMS,
    METHOD,
    SERVICE_IDENTITY,
    TASK_POLICY,
    IdentityCluster,
    consumer,
    lint,
    purge,
)
from kit.jobs import addresses, bridge, job, web_job
from kit.probes import current_alloc, passing, wait_all_well, wait_deployed, wait_template_blocked

FOLLOWS = ["identity-access-denied", "template-token-missing"]
VALUE = "sage-Trumpet-3391"
READS = '{{ key "shop/colour" }}\n' + addresses("shop")
LINKED = block("terminating", block("service", 'name = "bank"'))
GATEWAY = block("service", 'name = "exit"', block("connect", block("gateway", LINKED)))


def play(cluster):
    consul = IdentityCluster(cluster)
    server, secrets = consul.server, [*consul.secrets, VALUE]
    keys = block('key_prefix "shop/"', 'policy = "read"')
    shop = block('service "shop"', 'policy = "read"')

    def broken(rule, mentions, args=("doctor",)):
        return Broken(server, args=args, rule=rule, mentions=mentions, secrets=secrets)

    def wait_registered(name):
        wait(f"{name} is registered", lambda: passing(server, name))

    admin = consul.admin(server)
    for key in ("shop/colour", "bank/pin"):
        server.consul.put(f"/v1/kv/{key}", VALUE.encode())
    consul.set_policy(TASK_POLICY, keys + shop + rules(node="read"))
    server.submit("shop", web_job("shop", 'name = "shop"'))
    wait_deployed(server, "shop")
    server.submit("proxy", consumer("proxy", READS))
    wait_deployed(server, "proxy")
    wait_all_well(server)
    yield Healthy(server, secrets=secrets)

    server.submit("payroll", consumer("payroll", '{{ key "bank/pin" }}'))
    wait_template_blocked(server, "payroll", "bank/pin")
    yield broken("template-token-missing", ["payroll", TASK_POLICY, 'key "bank/pin"'])
    follow(admin)
    wait_deployed(server, "payroll")
    purge(server, "payroll")

    consul.set_policy(TASK_POLICY, keys + shop)
    yield broken("template-token-missing", ["proxy", TASK_POLICY, "node:read"])
    follow(admin)
    wait_deployed(server, "proxy")
    purge(server, "proxy")

    consul.set_method(ClaimMappings={it: it for it in CLAIMS if it != "nomad_service"})
    server.submit("cart", web_job("cart", 'name = "cart"'))
    current_alloc(server, "cart")
    assert server.consul.get("/v1/catalog/service/cart") == []
    yield broken("identity-access-denied", ["cart", METHOD, "ClaimMappings", "nomad_service"])
    follow(admin)
    wait_registered("cart")
    purge(server, "cart")

    consul.set_method()
    server.submit("mail", web_job("mail", 'name = "MailRelay"'))
    current_alloc(server, "mail")
    assert consul.login_tokens()[-1]["ServiceIdentities"] == [{"ServiceName": "mailrelay"}]
    yield broken("identity-access-denied", ["MailRelay", "lower case"])
    follow(admin)
    wait_registered("mailrelay")
    purge(server, "mail")

    gateway = lint(server, "exit", job("exit", group=bridge() + GATEWAY))
    yield broken("identity-access-denied", ['service:write on "bank"'], gateway)
    follow(admin, "identity-access-denied", args=gateway, check=False)
    assert "identity-access-denied" not in str(admin.report(*gateway).problems)

    server.submit("menu", consumer("menu", '{{ key "shop/colour" }}'))
    wait_deployed(server, "menu")
    consul.set_policy(TASK_POLICY, shop)
    yield broken("template-token-missing", ["menu", TASK_POLICY, 'key "shop/colour"'])
    follow(admin)
    wait_deployed(server, "menu")
    purge(server, "menu")

    consul.start_server(block("consul", SERVICE_IDENTITY))
    wait("the worker is back", lambda: server.nomad.get("/v1/nodes")[0]["Status"] == "ready")
    draft = lint(server, "proxy", consumer("proxy", READS))
    yield Healthy(server, args=draft, rule="template-token-missing", mentions=["task_identity"])
