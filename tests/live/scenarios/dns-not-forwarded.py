"""A job finds its backend by a .consul name, and nothing sends the host's queries to port 8600."""

from harness.api import wait
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import IDLE, job, web_job
from kit.probes import wait_all_well, wait_deployed

NAME = "ledger-api.service.consul"
FORWARD = "iptables -t nat -A OUTPUT -d 127.0.0.1 -p udp --dport 53 -j REDIRECT --to-ports 8600"


def resolves(host):
    return host.ip in host.run("getent", "ahostsv4", NAME, check=False).stdout


def play(cluster):
    host = single(cluster, consul="")
    host.submit("ledger", web_job("ledger", 'name = "ledger-api"'))
    host.submit("reports", job("reports", task=IDLE + block("env", f'LEDGER_HOST = "{NAME}"')))
    wait_deployed(host, "ledger", "reports")
    wait_all_well(host)
    assert not resolves(host)
    yield Broken(host, rule="dns-not-forwarded", mentions=[NAME, "reports", "8600"])

    host.run(*FORWARD.split())
    wait("the name resolves", lambda: resolves(host))
    yield Healthy(host)
