"""Nomad and Consul refuse connections and requests, for each of their limits in turn."""

import signal

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import IDLE, job, template
from kit.joining import addresses_of
from kit.limits import (
    HTTP_PORT,
    RPC_GREETING,
    RPC_PORT,
    connections,
    hold,
    limit_open_files,
    release,
)
from kit.probes import wait_all_well, wait_deployed, wait_template_blocked

FOLLOWS = ["agent-connection-limit", "agent-open-files"]
LIMIT, LOCAL = 40, "127.0.0.1"
LIMITS = block("limits", f"http_max_conns_per_client = {LIMIT}", "rpc_max_conns_per_client = 30")
KEYS = [f"flags/{number}" for number in range(LIMIT + 25)]
RULE = "agent-connection-limit"
AT_ONCE = ["doctor", "--settle", "0s"]  # the waiting task gets the next free connection


def reader(name, keys):
    return job(name, task=IDLE + template("".join(f'{{{{ key "{key}" }}}}' for key in keys)))


def reload_consul(host, settings):
    host.write("/etc/consul.d/site.hcl", settings)
    start = len(host.output("consul"))
    host.run("kill", f"-{signal.SIGHUP}", host.run("pgrep", "-xo", "consul").stdout.strip())
    wait("Consul has the signal", lambda: "signal=hangup" in host.output("consul")[start:])


def play(cluster):
    host = single(cluster, nomad=LIMITS, consul=LIMITS)
    other, laptop = cluster.host("other"), cluster.host("laptop")
    laptop.env |= addresses_of(host, host)
    for key in [*KEYS, "currency"]:
        host.consul.put(f"/v1/kv/{key}", b"set")
    wait_all_well(host)

    for program in ("nomad", "consul"):
        hold(host, LOCAL, HTTP_PORT[program], LIMIT + 2)
        mentions = [program, "http_max_conns_per_client is 40", "site.hcl:", "python3"]
        yield Broken(host, rule=RULE, mentions=mentions)
        follow(host, RULE)
        assert getattr(host, program).get("/v1/status/leader")
        release(host, host, HTTP_PORT[program], LOCAL)

        hold(other, host.ip, RPC_PORT[program], 32, RPC_GREETING[program])
        yield Broken(host, rule=RULE, mentions=[program, "rpc_max_conns_per_client", other.ip])
        follow(host, RULE)
        release(other, host, RPC_PORT[program], other.ip)

        limit_open_files(host, program, 60)
        hold(other, host.ip, HTTP_PORT[program], LIMIT - 1)
        hold(host, LOCAL, HTTP_PORT[program], 25)
        yield Broken(host, ["doctor", "--timeout", "8s"], "agent-open-files", [program, "is 60"])
        follow(host, args=["doctor", "--timeout", "8s"])
        assert getattr(host, program).get("/v1/status/leader")
        release(other, host, HTTP_PORT[program], other.ip)
        release(host, host, HTTP_PORT[program], LOCAL)
    reload_consul(host, LIMITS)
    wait_all_well(host)
    yield Healthy(host)

    host.submit("flags", reader("flags", KEYS))
    wait("the limit is reached", lambda: connections(host, 8500, LOCAL) == LIMIT)
    host.submit("invoices", reader("invoices", ["currency"]))
    wait_template_blocked(host, "invoices", "kv.block(currency)")
    yield Broken(host, AT_ONCE, RULE, ["nomad (pid", "templates", "invoices"])
    yield Broken(host, [*AT_ONCE, "--job", "invoices"], RULE, ["is 40"], root=False)
    yield Broken(laptop, AT_ONCE, "template-blocked", ["invoices", host.name])
    follow(host, args=AT_ONCE)
    wait_deployed(host, "flags", "invoices")
    wait_all_well(host)
    yield Healthy(host)
