"""Consul logs only to the journal: first why it exits at its start, then why it does not join."""

from harness.api import wait
from harness.stages import Broken, Healthy
from kit.agents import consul_client, single
from kit.joining import wait_alive

CONTAINERS = True  # journald does not start without control groups
JOURNALD = "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n"
KEYRING, DATA_DIR = "/run/consul/serf/local.keyring", 'data_dir = "/run/consul"\n'
AGENT = "consul agent -config-file=/etc/defaults/consul.hcl -config-dir=/etc/consul.d"


def play(cluster):
    server, host = single(cluster, consul=""), cluster.host("worker-1")
    host.env["NOMAD_ADDR"] = server.nomad.url
    host.write("/etc/systemd/journald.conf", JOURNALD)
    host.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
    host.start("journald", "/lib/systemd/systemd-journald")
    wait("the journal is open", host.path("/run/log/journal").exists)

    def start(settings, until):
        host.write("/etc/consul.d/consul.hcl", consul_client(host, server) + settings)
        host.start("consul", "systemd-cat", "-t", "consul", *AGENT.split())
        wait(f"Consul logs {until}", lambda: until in host.run("journalctl", "-t", "consul").stdout)

    start("ports { serf_lan = 8500 }", "Exit code")
    yield Broken(host, rule="agent-start-failed", mentions=["the journal", "ports.serf_lan"])
    start('datacenter = "west"', "wrong datacenter")
    yield Broken(host, rule="agent-region-mismatch", mentions=["the journal", "west", "dc1"])
    host.stop("consul")
    host.write(KEYRING, '["')
    start(DATA_DIR, "configure keyring")
    yield Broken(host, rule="agent-start-failed", mentions=[f"{KEYRING} is damaged"])
    host.run("rm", KEYRING)

    # This start ends before Consul opens its log_file, which has an earlier start.
    host.write("/run/consul-1.log", "2026-01-05T09:00:00.000Z [INFO]  agent: Synced node info\n")
    unresolved = 'advertise_addr = "{{ GetInterfaceIP `ens5` | exclude }}"'
    start(f'{DATA_DIR}log_file = "/run/consul.log"\n{unresolved}', "advertise_addr")
    yield Broken(host, rule="agent-start-failed", mentions=["the journal"])
    start("", "Synced node info")
    wait_alive(server, host)
    yield Healthy(host)
