"""A Consul client cannot reach its server, for each fault of the path between them in turn."""

from harness.api import wait
from harness.follow import follow
from harness.report import Operator
from harness.stages import Broken, Claim, Healthy
from kit.agents import consul_client, consul_server, single
from kit.firewall import RULES, drop, probes_quietly, set_firewall
from kit.hcl import block
from kit.joining import (
    addresses_of,
    consul_worker,
    leave,
    purge,
    restart,
    wait_alive,
    wait_logged,
    wait_ready,
)

FOLLOWS = [
    "agent-address-wrong",
    "agent-port-blocked",
    "join-address-wrong",
    "server-address-unreachable",
]
BRIDGE, UNROUTED, SECOND = "172.17.0.1", "10.9.0.2", "10.0.0.103"
NOMAD_NAME = "nomad.service.consul"


def wait_without_servers(worker):
    def knows_none():
        return worker.consul.get("/v1/agent/self")["Stats"]["consul"]["known_servers"] == "0"

    wait("the client knows no server", knows_none)


def play(cluster):
    server = single(cluster, consul="")
    worker, laptop = cluster.host("worker-1"), cluster.host("laptop")
    worker.env["NOMAD_ADDR"] = server.nomad.url
    laptop.env |= addresses_of(server, server)
    through_worker = addresses_of(server, worker)

    def join():
        follow(worker, blanks={"<SERVER_ADDRESS>": server.ip})
        wait_alive(server, worker)

    def wrong_entry(entry, *mentions):
        settings = consul_client(worker, server).replace(f'["{server.ip}"]', f'["{entry}"]')
        restart(worker, "consul", settings, "Join cluster failed")
        return Broken(worker, rule="join-address-wrong", mentions=["consul.hcl:", *mentions])

    yield wrong_entry(f"{server.ip}:8500", "HTTP port", f"{server.ip}:8301", "agent-not-joined")
    join()
    leave(worker)
    yield wrong_entry(f"{server.ip}:8310", "nothing answers", f"{server.ip}:8301")
    join()
    leave(worker)
    yield wrong_entry("consul.example", "consul.example", "cannot resolve")
    yield Broken(laptop, rule="agent-not-joined", mentions=["on worker-1"], env=through_worker)
    join()
    yield Healthy(worker)

    # Nomad asks the host's resolver for a name that only Consul's DNS has.
    by_name = block("server_join", f'retry_join = ["{NOMAD_NAME}"]')
    unlisted = block("consul", "client_auto_join = false", "auto_advertise = false")
    settings = block("client", "enabled = true", by_name) + unlisted
    restart(worker, "nomad", settings, "join failed")
    mentions = [NOMAD_NAME, "8600", "nomad.hcl:"]
    own = {"NOMAD_ADDR": "http://127.0.0.1:4646"}
    yield Broken(worker, rule="join-address-wrong", mentions=mentions, env=own)
    follow(Operator(worker, env=own), blanks={"<SERVER_ADDRESS>": server.ip})
    wait_ready(server, worker)
    purge(server, worker)
    worker.run("rm", "-r", "/etc/nomad.d")

    set_firewall(server, *drop(8301, "tcp", "udp"))
    set_firewall(worker, *drop(8301, "tcp", "udp"), *drop(8301, "tcp", chain="OUTPUT"))
    wait_without_servers(worker)
    mentions = [f"{RULES}:3", f"{RULES}:4", "TCP and UDP", "agent-not-joined"]
    yield Broken(worker, rule="agent-port-blocked", mentions=mentions)
    yield Broken(worker, rule="agent-port-blocked", mentions=["port 8300"], root=False)
    wait_logged(server, "consul", f"EventMemberFailed: {worker.name}")
    mentions = [f"{RULES}:3", "member-failed"]
    yield Broken(
        server, rule="agent-port-blocked", mentions=mentions, env=addresses_of(server, server)
    )
    yield Broken(laptop, rule="member-failed", mentions=[worker.name])
    follow(server, "agent-port-blocked", check=False)
    follow(worker, "agent-port-blocked")
    for host in (server, worker):
        host.run("iptables-restore", RULES)  # as at the next boot
    wait_alive(server, worker)

    leave(worker)
    worker.add_nic("docker0", f"{BRIDGE}/16")
    consul_worker(worker, server, f'advertise_addr = "{BRIDGE}"', "joined")
    mentions = [BRIDGE, "advertise_addr", "consul.hcl:"]
    yield Broken(worker, rule="agent-address-wrong", mentions=mentions)
    join()
    leave(worker)
    worker.run("ip", "addr", "add", f"{SECOND}/24", "dev", "eth0")
    consul_worker(worker, server, f'advertise_addr = "{SECOND}"', "joined")
    mentions = [SECOND, f"listens only on {worker.ip}:8301", "bind_addr"]
    yield Broken(worker, rule="agent-address-wrong", mentions=mentions)
    join()

    worker.stop("consul")
    settings = consul_server(server) + f'advertise_addr = "{UNROUTED}"'
    restart(server, "consul", settings, "New leader elected", fresh=True)
    consul_worker(worker, server, "", "joined", fresh=True)
    wait_without_servers(worker)
    mentions = [UNROUTED, server.ip, "advertise_addr"]
    yield Broken(worker, rule="server-address-unreachable", mentions=mentions)
    yield Broken(laptop, rule="agent-not-joined", mentions=["on worker-1"], env=through_worker)
    mentions = [UNROUTED, "not an address of this host", "consul.hcl:"]
    yield Broken(server, rule="agent-address-wrong", mentions=mentions)
    join()
    yield Healthy(worker)

    # nclu connects to the gossip port, and then to the RPC port.
    outsider = cluster.host("worker-2")
    outsider.env["NOMAD_ADDR"] = server.nomad.url
    for entry, rules in ((f"{server.ip}:8502", []), (server.ip, drop(8301, "tcp"))):
        set_firewall(server, *(f"{rule} -s {outsider.ip}" for rule in rules))
        settings = consul_client(outsider, server).replace(f'["{server.ip}"]', f'["{entry}"]')
        restart(outsider, "consul", settings, "Consul agent running")
        yield Claim(outsider, probes_quietly(server, "consul"))
        follow(outsider, blanks={"<SERVER_ADDRESS>": server.ip, "<ADDRESS>": outsider.ip})
        wait_alive(server, worker, outsider)
        leave(outsider)
