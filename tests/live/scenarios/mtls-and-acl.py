"""Behind mutual TLS and ACLs: a job in the wrong datacenter, then a certificate about to expire.

The agent listens on its own address only, which its certificate does not name, so nothing can be
read without every NOMAD_* variable in the operator's shell.
"""

import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

from harness.api import wait
from harness.follow import follow
from harness.report import Operator
from harness.stages import Broken, Healthy
from kit.jobs import job
from kit.probes import wait_blocked, wait_running
from kit.tls import (
    CERT,
    SERVER_NAME,
    TLS,
    new_certificate,
    operator_context,
    secured_host,
    sign_again,
    tls_secrets,
)

FOLLOWS = ["datacenter-empty", "tls-certificate-expiring"]
DAY = 24 * 3600


def seconds_left(host):
    """How long the certificate that the agent serves stays valid."""
    with operator_context(host).wrap_socket(socket.create_connection((host.ip, 4646), 10)) as tls:
        return ssl.cert_time_to_seconds(tls.getpeercert()["notAfter"]) - time.time()


def play(cluster):
    host = secured_host(cluster)
    host.submit("payroll", job("payroll"))
    wait_running(host, "payroll")
    yield Healthy(host, secrets=tls_secrets(host))

    host.submit("audit-trail", job("audit-trail", datacenters=["dc-1"]))
    wait_blocked(host, "audit-trail", '"NodesEvaluated": 0')
    yield Broken(
        host, rule="datacenter-empty", mentions=["audit-trail", "dc-1"], secrets=tls_secrets(host)
    )
    follow(host)
    wait_running(host, "audit-trail")
    yield Healthy(host, secrets=tls_secrets(host))

    sign_again(host, CERT, f"{TLS}/nomad-agent-ca-key.pem", hours_left=20)
    host.start_nomad()
    wait("the served certificate has less than a day left", lambda: seconds_left(host) < DAY)
    wait_running(host, "payroll")
    yield Broken(
        host,
        rule="tls-certificate-expiring",
        mentions=[f"{CERT}|{SERVER_NAME}"],
        secrets=tls_secrets(host),
    )
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(Operator(host).report, "doctor", "--wait", "2m")
        follow(host, blanks=new_certificate(host))
    waiting.result().expect_code(0)  # it began with the old certificate
    wait("the served certificate is the new one", lambda: seconds_left(host) > 300 * DAY)
    wait_running(host, "payroll")
    yield Healthy(host, secrets=tls_secrets(host))
