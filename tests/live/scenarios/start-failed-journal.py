"""Consul logs only to the journal: first why it exits at its start, then why it does not join."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import journal
from kit.agents import consul_client, single
from kit.joining import leave, wait_alive

FOLLOWS = ["agent-region-mismatch", "agent-start-failed"]
CONTAINERS = True  # journald does not start without control groups
KEYRING, DATA_DIR = "/run/consul/serf/local.keyring", 'data_dir = "/run/consul"\n'
AGENT = "consul agent -config-file=/etc/defaults/consul.hcl -config-dir=/etc/consul.d"


def play(cluster):
    server, host = single(cluster, consul=""), cluster.host("worker-1")
    host.env["NOMAD_ADDR"] = server.nomad.url
    journal.start(host)

    def start(settings, until):
        host.write("/etc/consul.d/consul.hcl", DATA_DIR + settings)
        journal.start_logging(host, *AGENT.split())
        wait(f"Consul logs {until}", lambda: until in host.run("journalctl", "-t", "consul").stdout)

    def join():
        follow(host, blanks={"<PORT>": "8301", "<ADDRESS>": host.ip})
        wait_alive(server, host)

    client = consul_client(host, server)
    start(client + "ports { serf_lan = 8500 }", "Exit code")
    yield Broken(host, rule="agent-start-failed", mentions=["the journal", "ports.serf_lan"])
    join()
    leave(host)
    start(client + 'datacenter = "west"', "wrong datacenter")
    yield Broken(host, rule="agent-region-mismatch", mentions=["the journal", "west", "dc1"])
    join()
    leave(host)
    host.write(KEYRING, '["')
    start(client, "configure keyring")
    yield Broken(host, rule="agent-start-failed", mentions=[f"{KEYRING} is damaged"])
    join()

    # This start ends before Consul opens its log_file, which has an earlier start.
    leave(host)
    host.write("/run/consul-1.log", "2026-01-05T09:00:00.000Z [INFO]  agent: Synced node info\n")
    host.add_nic("eth1", "192.168.7.2/24")
    start(client.replace(host.ip, "0.0.0.0") + 'log_file = "/run/consul.log"', "Multiple private")
    yield Broken(host, rule="agent-start-failed", mentions=["the journal", "bind_addr"])
    join()
    yield Healthy(host)
