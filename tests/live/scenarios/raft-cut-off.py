"""A firewall closes the RPC port of one server of Nomad and one of Consul. Gossip still works.

Each of those servers says that there is no leader, although the other two have one.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import consul_cluster
from kit.raft import start_three_servers, wait_can_lose_a_server

FOLLOWS = ["agent-port-blocked"]
RULE = "raft-server-cut-off"


def close_port(host, port):
    for rule in (f"INPUT -p tcp --dport {port}", f"OUTPUT -p tcp --dport {port}"):
        host.run("iptables", "-A", *rule.split(), "-j", "DROP")


def play(cluster):
    servers = consul_cluster.start_servers(cluster)
    leader = consul_cluster.leader(servers)
    follower = next(server for server in servers if server is not leader)
    close_port(follower, 8300)
    wait("the server knows no leader", lambda: not follower.consul.get("/v1/status/leader"))
    yield Broken(follower, rule=RULE, mentions=[follower.name, leader.ip, "8300"])
    follow(follower, "agent-port-blocked")
    consul_cluster.wait_well(follower)
    yield Healthy(follower)
    for server in servers:
        server.stop("consul")

    servers = start_three_servers(cluster)
    address = servers[0].nomad.get("/v1/status/leader")
    follower = next(server for server in servers if address != f"{server.ip}:4647")
    close_port(follower, 4647)
    wait("the server knows no leader", lambda: not follower.nomad.get("/v1/status/leader?stale"))
    yield Broken(follower, rule=RULE, mentions=[follower.name, address])
    follow(follower, "agent-port-blocked")
    wait_can_lose_a_server(follower)
    yield Healthy(follower)
