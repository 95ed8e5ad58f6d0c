"""A Consul client joins the gossip pool, and the servers refuse its TLS settings or its token."""

import json
import uuid

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, start_nomad, wait_takes_nodes
from kit.consul_acl import (
    NOMAD_SERVER_RULES,
    GuardedConsul,
    acl_block,
    give_nomad_token,
    rules,
)
from kit.joining import (
    OTHERS,
    OURS,
    addresses_of,
    consul_tls,
    consul_worker,
    issue_certificates,
    leave,
    right_files,
    wait_alive,
)

FOLLOWS = ["agent-tls-refused", "agent-token-refused"]
SAVED_TOKENS = "/run/consul/acl-tokens.json"
TLS = consul_tls("dc1-client")


def has_coordinate(server, host):
    return any(entry["Node"] == host.name for entry in server.consul.get("/v1/coordinate/nodes"))


def play(cluster):
    server, worker, laptop = (cluster.host(name) for name in ("server", "worker-1", "laptop"))
    issue_certificates(server, worker)
    consul = GuardedConsul(server, site=consul_tls("dc1-server"))
    give_nomad_token(server, consul.token("nomad", NOMAD_SERVER_RULES))
    start_nomad(server, NOMAD_SERVER)
    wait_takes_nodes(server)
    token = consul.token("worker", rules(node="write", service="read"))
    worker.env |= {"NOMAD_ADDR": server.nomad.url, "CONSUL_HTTP_TOKEN": consul.management}
    laptop.env |= worker.env | addresses_of(server, worker)
    worker.consul.token = consul.management

    def refused(rule, *mentions):
        return Broken(worker, rule=rule, mentions=mentions, secrets=consul.secrets)

    def join():
        follow(worker, blanks=right_files("consul", "dc1-client"))
        wait_alive(server, worker)
        wait("the servers answer", lambda: worker.consul.get("/v1/catalog/nodes"))

    acls = acl_block("deny", agent=token)
    consul_worker(worker, server, acls + consul_tls("dc1-client", ca=OTHERS), "unknown auth")
    yield refused("agent-tls-refused", "ca_file", f"{OTHERS}/consul-agent-ca.pem")
    yield Broken(laptop, mentions=["unknown authority", worker.ip, "run nclu on"])
    join()
    for site, until, mentions in (
        (TLS + 'domain = "corp"', "is valid for", ["server.dc1.corp", "server.dc1.consul"]),
        (consul_tls("dc1-client", issuer=OTHERS), "RPC failed", [f"{OTHERS}/dc1-client", OURS]),
        ("", "RPC failed", ["verify_outgoing"]),
    ):
        leave(worker)
        consul_worker(worker, server, acls + site, until)
        yield refused("agent-tls-refused", *mentions)
        join()

    leave(worker)
    consul_worker(worker, server, acl_block("deny") + TLS, "ACLs: accessorID=0000")
    yield refused("agent-token-refused", "acl.tokens.agent", "anonymous")
    wait("the server has a coordinate", lambda: has_coordinate(server, server))
    wait_alive(server, worker)
    yield Broken(laptop, rule="agent-token-refused", mentions=["run nclu on worker-1"])
    join()
    wait("the worker has a coordinate", lambda: has_coordinate(server, worker))

    # A token from another cluster, which the data directory keeps and the files cannot replace.
    consul.secrets.append(str(uuid.uuid4()))
    worker.consul.put("/v1/agent/token/agent", {"Token": consul.secrets[-1]})
    leave(worker, fresh=False)
    consul_worker(worker, server, acls + TLS, "ACL not found")
    yield refused("agent-token-refused", SAVED_TOKENS, "do not know")
    join()
    wait("the worker has a coordinate", lambda: has_coordinate(server, worker))
    yield Healthy(worker, secrets=consul.secrets)
    yield Healthy(laptop, secrets=consul.secrets)

    def accessor():
        secret = json.loads(worker.path(SAVED_TOKENS).read_text())["agent"]
        return server.consul.get(f"/v1/acl/token/self?token={secret}")["AccessorID"]

    server.consul.call("DELETE", f"/v1/acl/token/{accessor()}")
    start = len(worker.output("consul"))
    wait("two updates fail", lambda: worker.output("consul")[start:].count("Coordinate update") > 1)
    yield refused("agent-token-refused", "do not know")
    join()
    wait("the servers know the agent's token", accessor)
