"""bootstrap_expect differs, a client advertises Docker's bridge, a server has a client's cert."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken
from kit.agents import add_worker, node, start_nomad, wait_takes_nodes
from kit.hcl import block
from kit.tls import CA, CERT, KEY, SECURITY, TLS, new_certificate, nomad_tls

FOLLOWS = ["advertise-unreachable", "bootstrap-expect-mismatch", "tls-mismatch"]


def server(peer, expect):
    join = block("server_join", f'retry_join = ["{peer.ip}"]', 'retry_interval = "1s"')
    return block("server", "enabled = true", f"bootstrap_expect = {expect}", join)


def play(cluster):
    first, second = cluster.host("server-1"), cluster.host("server-2")
    start_nomad(first, server(second, 2))
    start_nomad(second, server(first, 3))
    wait("they gossip", lambda: len(first.nomad.get("/v1/agent/members")["Members"]) == 2)
    yield Broken(first, rule="bootstrap-expect-mismatch", mentions=["server-2 expects 3"])
    follow(first)
    wait_takes_nodes(first)

    worker = add_worker(cluster, nomad=block("advertise", 'http = "172.17.0.1"'))
    yield Broken(first, rule="advertise-unreachable", mentions=["worker-1", "172.17.0.1"])
    follow(first, blanks={"<ADDRESS>": worker.ip})
    wait("it has its address", lambda: worker.ip in node(first, worker.name)["HTTPAddr"])

    lone = cluster.host("west-1")
    nomad_tls(lone, "ca create")
    nomad_tls(lone, "cert create -client")
    lone.run("mv", f"{TLS}/global-client-nomad.pem", CERT)
    lone.run("mv", f"{TLS}/global-client-nomad-key.pem", KEY)
    open_api = SECURITY.replace("enabled = true", "enabled = false").replace(
        "verify_https_client    = true", ""
    )
    start_nomad(lone, block("server", "enabled = true", "bootstrap_expect = 1"), open_api)
    lone.env |= {"NOMAD_ADDR": "https://localhost:4646", "NOMAD_CACERT": CA}
    wait("it leads", lambda: "true" in lone.run("nomad", "server", "members", check=False).stdout)
    yield Broken(lone, rule="tls-mismatch", mentions=["server.global.nomad", "client.global.nomad"])
    follow(lone, blanks=new_certificate(lone))
    lone.run("nomad", "server", "members", "-tls-server-name=server.global.nomad")
