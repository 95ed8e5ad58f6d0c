"""Consul's ACLs change to default deny and DNS has no token, so passing services get NXDOMAIN.

A job here finds its backend by a .consul name, and port 53 is forwarded to Consul. Where nothing
uses such names, DNS without a token is a choice and not a fault. At the end, the token that DNS
uses is deleted, so that Consul answers SERVFAIL.
"""

import socket

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.consul_acl import NOMAD_CLIENT_RULES, guarded_single
from kit.hcl import block
from kit.jobs import IDLE, job, web_job
from kit.probes import passing, wait_consul_green, wait_deployed

FOLLOWS = ["consul-dns-failing", "dns-token-cannot-read"]
NAME = "ledger-api.service.consul"
TOKEN = "Consul DNS"  # the description of the token that the fix creates
SERVFAIL, NXDOMAIN = 2, 3
FORWARD = "iptables -t nat -A OUTPUT -d 127.0.0.1 -p {} --dport 53 -j REDIRECT --to-ports 8600"


def response_code(host):
    """Asks the host's Consul agent for the name's A record."""
    header = bytes([0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0])
    labels = b"".join(bytes([len(label)]) + label for label in NAME.encode().split(b"."))
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp:
        udp.settimeout(2)
        udp.sendto(header + labels + bytes([0, 0, 1, 0, 1]), (host.ip, 8600))
        return udp.recv(512)[3] & 0x0F


def resolves(host):
    return host.ip in host.run("getent", "ahostsv4", NAME, check=False).stdout


def play(cluster):
    host, consul = guarded_single(cluster, NOMAD_CLIENT_RULES, default_policy="allow")
    for protocol in ("udp", "tcp"):
        host.run(*FORWARD.format(protocol).split())
    host.submit("ledger", web_job("ledger", 'name = "ledger-api"'))
    host.submit("reports", job("reports", task=IDLE + block("env", f'LEDGER_HOST = "{NAME}"')))
    wait_deployed(host, "ledger", "reports")
    wait("the name resolves", lambda: response_code(host) == 0 and resolves(host))

    consul.write_default_policy("deny")
    host.start_consul()
    wait_consul_green(host)
    wait(
        "the name of a passing service is unknown",
        lambda: (
            passing(host, "ledger-api") and response_code(host) == NXDOMAIN and not resolves(host)
        ),
    )
    yield Broken(
        host,
        rule="dns-token-cannot-read",
        mentions=["ledger-api", "acl.tokens.default"],
        secrets=consul.secrets,
    )

    follow(host)
    consul.secrets.append(host.consul.get(f"/v1/acl/token/{consul.accessor(TOKEN)}")["SecretID"])
    wait("the name resolves again", lambda: response_code(host) == 0 and resolves(host))
    yield Healthy(host, secrets=consul.secrets)

    host.consul.call("DELETE", f"/v1/acl/token/{consul.accessor(TOKEN)}")
    wait("the lookup fails", lambda: response_code(host) == SERVFAIL and not resolves(host))
    mentions = ["ledger-api", "SERVFAIL", "token"]
    yield Broken(host, rule="consul-dns-failing", mentions=mentions, secrets=consul.secrets)

    follow(host)
    wait("the name resolves again", lambda: response_code(host) == 0 and resolves(host))
    yield Healthy(host, secrets=consul.secrets)
