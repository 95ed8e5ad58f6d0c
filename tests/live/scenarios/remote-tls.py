"""From a laptop, mutual TLS with a server name works through a forwarded port and through proxies.

A firewall keeps the laptop from the agent itself. The laptop has an agent of its own, with the same
config paths and a broken file, and the forwarded port is the one that a local agent would have.
"""

import shutil

from harness.api import Api, wait
from harness.follow import follow
from harness.report import Operator
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, start_nomad
from kit.hcl import block
from kit.jobs import job
from kit.probes import reaches, wait_running
from kit.proxies import forward, http_proxy, socks_proxy
from kit.tls import TLS, secured_host, tls_secrets

FOLLOWS = ["config-invalid"]
OWN_PORTS = block("ports", "http = 5646")


def broken_local_agent(laptop):
    """Starts the laptop's own agent, and returns the variables that point to that agent."""
    start_nomad(laptop, NOMAD_SERVER, OWN_PORTS)
    env = {"NOMAD_ADDR": "http://127.0.0.1:5646"}
    local = Operator(laptop, env=env)
    wait("the local agent answers", lambda: local.run("nomad", "job", "status").returncode == 0)
    laptop.write("/etc/nomad.d/site.hcl", OWN_PORTS + 'datacentre = "home"\n')
    return env


def play(cluster):
    host = secured_host(cluster)
    bastion, laptop = cluster.host("bastion"), cluster.host("laptop")
    host.submit("payroll", job("payroll"))
    local = broken_local_agent(laptop)
    wait_running(host, "payroll")
    yield Broken(laptop, env=local, rule="config-invalid", mentions=["datacentre"])

    host.shut_out(laptop)
    assert not reaches(laptop, host.ip, 4646)
    shutil.copytree(host.path(TLS), laptop.path(TLS))
    own_env, laptop.env = laptop.env, laptop.env | host.env
    forward(bastion, "tcp-listen:2222", f"{host.ip}:4646")
    forward(laptop, "tcp-listen:4646,bind=127.0.0.1", f"{bastion.ip}:2222")
    routes = [
        {"NOMAD_ADDR": "https://127.0.0.1:4646"},
        {"HTTPS_PROXY": f"http://{http_proxy()}"},
        {"HTTPS_PROXY": f"socks5://{socks_proxy()}"},
    ]
    for env in routes:
        stage = Healthy(laptop, env=env, secrets=tls_secrets(host))
        wait("Nomad's CLI gets through", lambda: "payroll" in stage.run("nomad", "status").stdout)
        yield stage

    # No proxy listens at this address, so the run works only if nclu follows NO_PROXY.
    bypass = {"HTTPS_PROXY": f"http://{bastion.ip}:3128", "NO_PROXY": "10.0.0.0/24"}
    assert "payroll" in Operator(host, env=bypass).run("nomad", "status").stdout
    yield Healthy(host, env=bypass, secrets=tls_secrets(host))

    laptop.env = own_env | local
    follow(laptop)
    own = Api(f"http://{laptop.ip}:5646")
    wait("the key applies", lambda: own.get("/v1/agent/self")["config"]["Datacenter"] == "home")
    yield Healthy(laptop)
