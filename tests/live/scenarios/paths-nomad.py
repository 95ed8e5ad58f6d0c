"""A Nomad client cannot reach its server, for each fault of the path between them in turn."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Claim, Healthy
from kit.agents import NOMAD_SERVER, QUICK_HEARTBEATS, node, nomad_client, wait_takes_nodes
from kit.firewall import RULES, drop, probes_quietly, set_firewall
from kit.hcl import block
from kit.joining import purge, restart, wait_ready
from kit.probes import wait_at_rest

FOLLOWS = ["agent-address-wrong", "agent-port-blocked", "join-address-wrong"]
BRIDGE, SECOND = "172.17.0.1", "10.0.0.102"
STARTED, REGISTERED = "Nomad agent started", "node registration complete"


def start_server(server, site=""):
    settings = NOMAD_SERVER + QUICK_HEARTBEATS + site
    restart(server, "nomad", settings, "cluster leadership acquired", fresh=True)
    wait_takes_nodes(server)


def wait_cut_off(server, worker):
    def is_silent():
        silence = worker.nomad.get("/v1/agent/self")["stats"]["client"]["last_heartbeat"]
        return "ms" not in silence and ("m" in silence or float(silence[:-1]) > 27)

    wait("the node is down", lambda: node(server, worker.name)["Status"] == "down")
    wait("the client knows that", is_silent)


def play(cluster):
    server, worker, laptop = (cluster.host(name) for name in ("server", "worker-1", "laptop"))
    laptop.env["NOMAD_ADDR"] = server.nomad.url
    through_worker = {"NOMAD_ADDR": worker.nomad.url}
    start_server(server)

    def joins_through(entry):
        client = block("client", "enabled = true", f'servers = ["{entry}"]')
        restart(worker, "nomad", client, STARTED)
        wait("the client answers", lambda: worker.nomad.get("/v1/agent/self"))

    def wrong_entry(*mentions):
        mentions = ["client-not-registered", "nomad.hcl:", *mentions]
        return Broken(worker, rule="join-address-wrong", mentions=mentions)

    def join(host=worker):
        follow(host, blanks={"<SERVER_ADDRESS>": server.ip})
        wait_ready(server, worker)

    joins_through(f"{server.ip}:4648")
    yield wrong_entry("gossip port", f"{server.ip}:4647")
    join()
    purge(server, worker)
    joins_through("127.0.0.1")
    yield wrong_entry("leads to this host")
    join()
    purge(server, worker)
    joins_through("nomad.example")
    yield wrong_entry("nomad.example", "cannot resolve")
    yield Broken(laptop, rule="client-not-registered", mentions=[worker.ip], env=through_worker)
    join()
    purge(server, worker)

    # The name comes only after the client has started.
    worker.write("/etc/hosts", "127.0.0.1 localhost\n")
    joins_through("nomad.example")
    worker.write("/etc/hosts", f"127.0.0.1 localhost\n{server.ip} nomad.example\n")
    yield wrong_entry("only once", "retry_join")
    join()
    wait_at_rest(worker)
    yield Healthy(worker)

    set_firewall(server, *drop(4647, "tcp"))
    wait_cut_off(server, worker)
    yield Broken(worker, rule="agent-port-blocked", mentions=["firewall", "4647", "port 4648"])
    yield Broken(server, rule="agent-port-blocked", mentions=[f"{RULES}:3", "node-down"])
    yield Broken(laptop, rule="node-down", mentions=[worker.name])
    join(server)
    purge(server, worker)
    worker.run("nft", "add table inet site")
    worker.run("nft", "add chain inet site out { type filter hook output priority 0; }")
    worker.run("nft", "add rule inet site out tcp dport 4647 reject")
    restart(worker, "nomad", nomad_client(server), STARTED)
    wait("the client answers", lambda: worker.nomad.get("/v1/agent/self"))
    yield Broken(worker, rule="agent-port-blocked", mentions=["inet site out", "4647"])
    join()
    worker.stop("nomad")

    server.add_nic("docker0", f"{BRIDGE}/16")
    start_server(server, block("advertise", f'rpc = "{BRIDGE}"', f'serf = "{server.ip}"'))
    restart(worker, "nomad", nomad_client(server), REGISTERED, fresh=True)
    worker.run("ip", "route", "add", "unreachable", BRIDGE)
    wait_cut_off(server, worker)
    mentions = [BRIDGE, server.ip, "advertise.rpc", "client-not-registered"]
    yield Broken(worker, rule="server-address-unreachable", mentions=mentions)
    mentions = ["docker0", "advertise.rpc", "nomad.hcl:", "node-down"]
    yield Broken(server, rule="agent-address-wrong", mentions=mentions)
    yield Broken(laptop, rule="advertise-unreachable", mentions=[BRIDGE, "server", "node-down"])
    join(server)
    worker.stop("nomad")

    server.run("ip", "addr", "add", f"{SECOND}/24", "dev", "eth0")
    bound = block("addresses", f'rpc = "{server.ip}"')
    start_server(server, bound + block("advertise", f'rpc = "{SECOND}"', f'serf = "{server.ip}"'))
    mentions = [SECOND, f"listens only on {server.ip}:4647", "addresses.rpc"]
    yield Broken(server, rule="agent-address-wrong", mentions=mentions)
    follow(server)
    assert server.nomad.get("/v1/agent/self")["member"]["Tags"]["rpc_addr"] == server.ip

    # The fixed firewalls allow only the server's first address.
    set_firewall(server)
    worker.run("nft", "delete table inet site")
    start_server(server, block("advertise", f'rpc = "{SECOND}"', f'serf = "{server.ip}"'))
    restart(worker, "nomad", nomad_client(server), REGISTERED, fresh=True)
    wait_at_rest(worker)
    yield Healthy(worker)
    yield Healthy(server)

    # nclu connects to the RPC port, and then to the gossip port.
    outsider = cluster.host("worker-2")
    for entry, rules in ((f"{server.ip}:8500", []), (server.ip, drop(4647, "tcp"))):
        set_firewall(server, *(f"{rule} -s {outsider.ip}" for rule in rules))
        restart(outsider, "nomad", nomad_client(server).replace(server.ip, entry), STARTED)
        wait("the client answers", lambda: outsider.nomad.get("/v1/agent/self"))
        yield Claim(outsider, probes_quietly(server, "nomad"))
        follow(outsider, blanks={"<SERVER_ADDRESS>": server.ip, "<ADDRESS>": outsider.ip})
        wait_ready(server, outsider)
        purge(server, outsider)
