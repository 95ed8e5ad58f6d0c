"""A template waits for something that never comes, so its task stays pending.

In turn: a misspelled Consul key, a Nomad variable that was stored at another path, and a query that
names Nomad's datacenter instead of Consul's.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import IDLE, addresses, job, template, web_job
from kit.probes import passing, rendered, wait_consul_green, wait_deployed, wait_template_blocked

FOLLOWS = ["template-key-missing", "template-query-invalid", "template-variable-missing"]
IN_ENV, IN_TEMPLATE = "plum-Otter-4417", "fern-Kettle-9052"
IN_KV, IN_VARIABLE = "moss-Anvil-7738", "reed-Lantern-2260"
SECRETS = [IN_ENV, IN_TEMPLATE, IN_KV, IN_VARIABLE]
DATACENTERS = ["harbour"]


def reader(name, text):
    env = block("env", f'ADMIN_PASSWORD = "{IN_ENV}"')
    config = template(f"cache_password = {IN_TEMPLATE}\n{text}")
    return job(name, datacenters=DATACENTERS, task=IDLE + env + config)


def play(cluster):
    host = single(cluster, nomad='datacenter = "harbour"', consul='datacenter = "north"')
    host.submit("stock", web_job("stock", 'name = "stock-api"', datacenters=DATACENTERS))
    host.consul.put(
        "/v1/kv/billing/database_url", f"postgres://billing:{IN_KV}@db/billing".encode()
    )
    host.consul.put("/v1/kv/billing/log_level", b"info")
    host.submit("billing", reader("billing", 'database = {{ key "billing/database-url" }}'))
    wait_template_blocked(host, "billing", "kv.block(billing/database-url)")
    wait_deployed(host, "stock")
    wait_consul_green(host)
    yield Broken(
        host,
        rule="template-key-missing",
        mentions=["billing/database-url", "billing/database_url"],
        secrets=SECRETS,
    )

    follow(host)
    wait("the key is rendered", lambda: IN_KV in rendered(host, "billing"))
    wait_deployed(host, "billing")
    yield Healthy(host, secrets=SECRETS)

    variable = {"Items": {"password": IN_VARIABLE}}
    host.nomad.put("/v1/var/nomad/jobs/mailler", variable)
    text = 'smtp_password = {{ with nomadVar "nomad/jobs/mailer" }}{{ .password }}{{ end }}'
    host.submit("mailer", reader("mailer", text))
    wait_template_blocked(host, "mailer", "nomad.var.block(nomad/jobs/mailer@")
    yield Broken(
        host,
        rule="template-variable-missing",
        mentions=["nomad/jobs/mailer", "nomad/jobs/mailler"],
        secrets=SECRETS,
    )

    # The same allocation keeps running, so its "Missing" event stays in its history.
    follow(host, blanks={"<KEY>": "password", "<VALUE>": IN_VARIABLE})
    wait("the variable is rendered", lambda: IN_VARIABLE in rendered(host, "mailer"))
    wait_deployed(host, "mailer")
    yield Healthy(host, secrets=SECRETS)

    wait("the service passes", lambda: passing(host, "stock-api"))
    host.submit("proxy", reader("proxy", addresses("stock-api@harbour")))
    wait_template_blocked(host, "proxy", "health.service(stock-api@harbour")
    yield Broken(
        host,
        rule="template-query-invalid",
        mentions=["stock-api", "harbour", "north"],
        secrets=SECRETS,
    )

    follow(host)
    wait("the instance is rendered", lambda: f"server {host.ip}:" in rendered(host, "proxy"))
    wait_deployed(host, "proxy")
    yield Healthy(host, secrets=SECRETS)
