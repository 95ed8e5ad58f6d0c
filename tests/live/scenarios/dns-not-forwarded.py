"""A job finds its backend by a .consul name, and nothing sends the host's queries to port 8600."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import IDLE, job, web_job
from kit.probes import wait_all_well, wait_deployed

FOLLOWS = ["dns-not-forwarded"]
DEBIAN = {"dnsmasq-base": "dnsmasq"}
NAME = "ledger-api.service.consul"
# The host's resolver, which knows no name and asks no other server.
DNSMASQ = """
    no-resolv
    address=/#/
    listen-address=127.0.0.1
    bind-interfaces
    conf-dir=/etc/dnsmasq.d
"""


def resolves(host):
    return host.ip in host.run("getent", "ahostsv4", NAME, check=False).stdout


def play(cluster):
    host = single(cluster, consul="")
    host.write("/etc/dnsmasq.conf", DNSMASQ)
    host.run("mkdir", "-p", "/etc/dnsmasq.d")
    host.start("dnsmasq", "dnsmasq", "--no-daemon")
    host.submit("ledger", web_job("ledger", 'name = "ledger-api"'))
    host.submit("reports", job("reports", task=IDLE + block("env", f'LEDGER_HOST = "{NAME}"')))
    wait_deployed(host, "ledger", "reports")
    wait_all_well(host)
    assert not resolves(host)
    yield Broken(host, rule="dns-not-forwarded", mentions=[NAME, "reports", "8600"])

    follow(host)
    wait("the name resolves", lambda: resolves(host))
    yield Healthy(host)
