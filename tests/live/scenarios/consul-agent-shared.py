"""Two Nomad clients use one Consul agent, and each removes the services of the other.

For its first minute, a client leaves unknown registrations alone. After that it syncs every half
minute, so this scenario is slow.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import consul_client, nomad_client, single, start_consul
from kit.hcl import block
from kit.jobs import http_service, job, listen
from kit.probes import passing, wait_consul_green, wait_deployed

FOLLOWS = ["consul-agent-shared"]
SPREAD_OUT = block("constraint", "distinct_hosts = true")
JOB = job("feed", count=2, group=SPREAD_OUT + http_service('name = "feed-http"'), task=listen())


def play(cluster):
    server, worker = single(cluster, consul='node_name = "consul-main"'), cluster.host("worker-1")
    worker.write("/etc/nomad.d/nomad.hcl", nomad_client(server))
    worker.write("/etc/nomad.d/consul.hcl", block("consul", f'address = "{server.ip}:8500"'))
    worker.start_nomad()
    server.wait_nodes(2)
    server.submit("feed", JOB)
    wait_deployed(server, "feed")
    wait("both instances are registered", lambda: len(passing(server, "feed-http")) == 2)

    def removed():
        return len(server.allocs("feed")) == 2 and len(passing(server, "feed-http")) < 2

    wait("a running instance is removed from Consul", removed, seconds=150)
    mentions = ["node-1", "worker-1", f"consul-main|{server.ip}:8500"]
    yield Broken(server, rule="consul-agent-shared", mentions=mentions)

    follow(server, services={"consul": lambda: start_consul(worker, consul_client(worker, server))})

    def each_on_its_own_agent():
        found = [
            (i["Node"]["Address"], i["Service"]["Address"]) for i in passing(server, "feed-http")
        ]
        return sorted(found) == [(server.ip, server.ip), (worker.ip, worker.ip)]

    def consul_names():
        nodes = (server.nomad.get(f"/v1/node/{n['ID']}") for n in server.nomad.get("/v1/nodes"))
        return {node["Attributes"]["unique.consul.name"] for node in nodes}

    wait("each instance is registered on its own host", each_on_its_own_agent)
    wait("each client has its own agent", lambda: consul_names() == {"consul-main", "worker-1"})
    server.wait_nodes(2)
    wait_consul_green(server)
    yield Healthy(server)
