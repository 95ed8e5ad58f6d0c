"""A drain, a stopped job and lost machines are foretold, and then really happen.

Each of three machines is a Nomad server and client. node-3 is in dc2 and has the ledger's volume.
Consul's only server is on node-1.
"""

import json

from harness.api import wait
from harness.follow import follow
from harness.report import expect, rules
from harness.stages import Broken, Claim, Fault, Healthy
from kit.agents import (
    CONSUL_MESH,
    consul_client,
    consul_server,
    node,
    nomad_client,
    start_consul,
    start_nomad,
)
from kit.hcl import block
from kit.jobs import IDLE, addresses, bridge, constraint, http_service, job, listen, template
from kit.mesh import answers, mesh_service, upstream
from kit.probes import passing, rendered, wait_blocked, wait_deployed, wait_running
from kit.raft import server_config, wait_can_lose_a_server

FOLLOWS = ["what-if-data-left", "what-if-drain-waits", "what-if-no-place", "what-if-service-lost"]
BY_HAND = "it stops a job and two machines in spite of the findings, to compare the result"

ANYWHERE = ("dc1", "dc2")
NEXT = "/etc/next/ledger.nomad.hcl"
PINNED = constraint("node.unique.name", "node-1")
QUICK_FAILOVER = block("server", 'failover_heartbeat_ttl = "30s"')
DC2 = 'datacenter = "dc2"\n' + block("client", block('host_volume "books"', 'path = "/srv"'))


def moving(name, *group, migrate="", **settings):
    group = "\n".join([*group, block("migrate", 'min_healthy_time = "1s"', migrate)])
    return job(name, datacenters=ANYWHERE, group=group, **settings)


def in_nomad(name):
    return http_service(f'name = "{name}"', 'provider = "nomad"')


def ledger(name="ledger-api", tags=("primary",)):
    volume = block('volume "data"', 'type = "host"', 'source = "books"')
    return moving("ledger", volume, http_service(f'name = "{name}"', f"tags = {json.dumps(tags)}"))


def start_machines(cluster):
    hosts = [cluster.host(f"node-{number}") for number in (1, 2, 3)]
    for host in hosts:
        role = consul_server(host) if host is hosts[0] else consul_client(host, hosts[0])
        start_consul(host, role, CONSUL_MESH)
        site = QUICK_FAILOVER + nomad_client(host) + (DC2 if host is hosts[2] else "")
        start_nomad(host, server_config(hosts), site)
    wait_can_lose_a_server(hosts[0])
    hosts[0].wait_nodes(3)
    return hosts


def reports(args, *faults):
    """These problems and no others, both live and from a snapshot."""

    def test(operator):
        operator.snapshot()
        for source in ([], ["--from", "/run/snapshots/cluster.json"]):
            report = operator.report("what-if", *args, *source)
            for fault in faults:
                fault.expect_in(report.problems)
            expect(len(report.problems) == len(faults), f"reported: {rules(report.problems)}")
            expect(not report.body["not_checked"], f"not checked: {report.body['not_checked']}")

    return test


def play(cluster):
    first, second, third = start_machines(cluster)

    def allow(switch, *hosts):
        for host in hosts:
            first.run("nomad", "node", "eligibility", switch, node(first, host.name)["ID"])

    def homes(name):
        return sorted(alloc["NodeName"] for alloc in first.allocs(name))

    def run(name, spec, count=1):
        first.submit(name, spec)
        wait(f"{name} runs", lambda: len(homes(name)) == count)

    run("exporter", job("exporter", kind="system", datacenters=ANYWHERE), 3)
    run("ledger", ledger())
    optional = '{{ range nomadService "web" }}web {{ .Port }}{{ else }}no web{{ end }}'
    routes = template(addresses("primary.ledger-api") + optional, 'change_mode = "noop"')
    run("proxy", job("proxy", group=PINNED, task=IDLE + routes))
    orders = PINNED + bridge() + mesh_service("orders", "9002")
    run("orders", job("orders", group=orders, task=listen("9002", "127.0.0.1")))
    shop = mesh_service("shop", "9001", sidecar=upstream("orders", 9102))
    run("shop", job("shop", group=PINNED + bridge() + shop))
    allow("-disable", third)
    apart = block("constraint", "distinct_hosts = true")
    run("web", moving("web", apart, in_nomad("web"), count=2), 2)
    allow("-disable", first)
    run("cache", moving("cache", in_nomad("cache"), block("ephemeral_disk", "sticky = true")))
    run("queue", moving("queue", count=2, migrate="max_parallel = 0"), 2)
    run("report", job("report", kind="batch"))
    allow("-enable", first)
    wait_deployed(first, "ledger", "proxy", "orders", "shop", "web", "cache", "queue")
    wait("the shop reaches the orders", lambda: answers(first, "shop", 9102))
    wait("the proxy has the ledger", lambda: "server " in rendered(first, "proxy"))

    drain = ["what-if", "drain", second.name]
    yield Claim(
        first,
        reports(
            drain[1:],
            Fault(["what-if-no-place"], ["web", "distinct_hosts", "node-3", "eligibility"]),
            Fault(["what-if-service-lost"], ["cache", "count = 1"]),
            Fault(["what-if-data-left"], ["cache", "sticky"]),
            Fault(["what-if-drain-waits"], ["queue", "max_parallel = 0"]),
            Fault(["what-if-drain-waits"], ["report", "batch"]),
        ),
    )
    follow(first, "what-if-data-left", args=drain, check=False)
    wait_deployed(first, "cache")
    follow(first, "what-if-drain-waits", about="queue", args=drain, check=False)
    first.run("nomad", "job", "stop", "-detach", "-purge", "report")
    follow(first, "what-if-no-place", "what-if-service-lost", args=drain)
    wait_deployed(first, "cache", "queue")
    yield Healthy(first, args=drain)
    first.run(
        "nomad", "node", "drain", "-enable", "-yes", "-detach", node(first, second.name)["ID"]
    )

    def drained():
        for name in ("web", "cache"):
            assert first.nomad.get(f"/v1/service/{name}"), f"{name} has no instance"
        return node(first, second.name)["LastDrain"]["Status"] == "complete"

    wait("the drain is complete", drained)
    for name in ("web", "cache", "queue"):
        wait_running(first, name, 2)
    allow("-enable", second)

    yield Healthy(first, args=["what-if", "stop", "cache"])
    yield Healthy(first, args=["what-if", "stop", "web"], mentions=["proxy"])
    lost = ["what-if-service-lost", "what-if-user-affected"]
    yield Claim(first, reports(["stop", "ledger"], Fault(lost, ["ledger-api", "proxy"])))
    yield Claim(first, reports(["stop", "orders"], Fault(lost, ["shop", "9102"])))
    first.run("nomad", "job", "stop", "-detach", "orders")
    wait("the shop has no orders", lambda: not answers(first, "shop", 9102))

    first.write(NEXT, ledger(tags=("primary", "v2")))
    yield Healthy(first, args=["lint", NEXT])
    first.write(NEXT, ledger(tags=("v2",)))
    yield Broken(first, args=["lint", NEXT], mentions=["proxy", "primary", NEXT])

    yield Healthy(first, args=["what-if", "lose", second.name])
    both = ["what-if", "lose", second.name, third.name]
    yield Claim(
        first, lambda it: Fault(["what-if-quorum-lost"]).expect_in(it.report(*both).problems)
    )

    def names_the_critical_nodes(operator):
        rows = operator.report("what-if", "lose", "--each").body["tables"][0]["rows"]
        found = {row["node"]: row["without_it"] for row in rows}
        expect(list(found) == [first.name, third.name], f"critical: {found}")
        expect("Consul" in found[first.name] and "books" in found[third.name], f"reasons: {found}")

    yield Claim(first, names_the_critical_nodes)
    mentions = ["ledger", "books", "proxy"]
    yield Broken(first, args=["what-if", "lose", "--datacenter", "dc2"], mentions=mentions)
    third.stop("nomad")
    third.stop("consul")
    wait_blocked(first, "ledger", "host volumes")
    wait("the ledger is gone", lambda: not passing(first, "ledger-api"))
    wait("the proxy has no ledger", lambda: "server " not in rendered(first, "proxy"))
    wait("the web has moved", lambda: homes("web") == [first.name, second.name])

    def statuses():
        return [member["Status"] for member in first.nomad.get("/v1/agent/members")["Members"]]

    wait("gossip has noticed", lambda: "failed" in statuses())
    again = ["what-if", "lose", second.name]
    yield Broken(first, args=again, rule="what-if-quorum-lost", mentions=["1 of 3", "failed"])
    second.stop("nomad")
    wait("Nomad has no leader", lambda: first.nomad.get("/v1/status/leader?stale") == "")
