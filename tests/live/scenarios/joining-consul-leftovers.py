"""A Consul client of a cluster with ACLs has settings that were forgotten, left over or copied."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import consul_client
from kit.consul_acl import GuardedConsul, acl_block, rules
from kit.hcl import block
from kit.joining import KEY, encrypt, leave, restart, wait_alive

FOLLOWS = [
    "agent-identity-taken",
    "agent-not-joined",
    "bootstrap-expect-mismatch",
    "consul-catalog-desync",
    "gossip-key-mismatch",
]
UNVERIFIED = "encrypt_verify_outgoing = false\nencrypt_verify_incoming = false\n"


def play(cluster):
    server, worker, laptop = (cluster.host(name) for name in ("server", "worker-1", "laptop"))
    consul = GuardedConsul(server, site=encrypt(KEY))
    worker.consul.token = worker.env["CONSUL_HTTP_TOKEN"] = consul.management
    laptop.env |= {"CONSUL_HTTP_TOKEN": consul.management, "CONSUL_HTTP_ADDR": server.consul.url}
    token = consul.token("worker", rules(node="write", service="read"))
    secured = encrypt(KEY) + acl_block("deny", agent=token)
    right = consul_client(worker, server) + secured

    def start(settings, until):
        if worker.is_running("consul"):
            leave(worker)
        restart(worker, "consul", settings, until)

    def broken(host, rule, *mentions):
        return Broken(host, rule=rule, mentions=mentions, secrets=[*consul.secrets, KEY])

    def join():
        follow(worker, blanks={"<SERVER_ADDRESS>": server.ip})
        wait_alive(server, worker)

    def catalog():
        return {(it["Node"], it["Address"]) for it in server.consul.get("/v1/catalog/nodes")}

    start(f'bind_addr = "{worker.ip}"\nclient_addr = "0.0.0.0"\n{secured}', "No known Consul")
    yield broken(worker, "agent-not-joined", "has no retry_join")
    join()
    start(right + UNVERIFIED, "is not encrypted")
    yield broken(worker, "gossip-key-mismatch", "encrypt_verify_outgoing is false")
    join()
    start(right + 'serf_lan_allowed_cidrs = ["10.0.1.0/24"]\n', "is not allowed")
    yield broken(worker, "agent-not-joined", "serf_lan_allowed_cidrs", server.ip)
    join()

    start(right + block("service", 'name = "billing"', "port = 9000"), "registration blocked")
    yield broken(worker, "consul-catalog-desync", "no token is set", "/etc/consul.d/consul.hcl")
    follow(worker)
    wait("billing is in the catalog", lambda: server.consul.get("/v1/catalog/service/billing"))
    yield Healthy(worker, secrets=consul.secrets)

    start(right + "server = true\nbootstrap_expect = 1\n", "in bootstrap mode")
    yield broken(worker, "bootstrap-expect-mismatch", "bootstrap_expect", "agent-token-refused")
    yield broken(laptop, "bootstrap-expect-mismatch", "worker-1")
    follow(worker)
    wait("both servers are peers", lambda: len(server.consul.get("/v1/status/peers")) == 2)

    start(right + 'node_name = "SERVER"\n', "is reserved by node")
    yield broken(worker, "agent-identity-taken", "live member server", "node_name")
    yield broken(laptop, "agent-identity-taken", "live member server", worker.ip)
    follow(worker, blanks={"<NAME>": worker.name})
    wait("both have their nodes", lambda: catalog() == {(h.name, h.ip) for h in (server, worker)})
    wait("the server has its service", lambda: server.consul.get("/v1/catalog/service/consul"))
    yield Healthy(laptop, secrets=consul.secrets)
