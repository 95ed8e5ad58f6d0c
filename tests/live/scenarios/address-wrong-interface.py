"""Each worker's default route uses a NAT interface, which has the same address on both workers.

Ports take their address from that interface, whatever the agent advertises. Checks pass.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import add_server, consul_client, nomad_client, start_consul, start_nomad
from kit.hcl import block
from kit.jobs import http_check, http_service, job, listen
from kit.probes import passing, wait_all_well

FOLLOWS = ["service-wrong-interface"]
NAT = "10.0.2.15"
GROUP = block("constraint", "distinct_hosts = true") + http_service('name = "feed"', http_check())


def play(cluster):
    server = add_server(cluster, consul="")
    for name in ("worker-1", "worker-2"):
        worker = cluster.host(name)
        worker.add_nic("nat0", f"{NAT}/24")
        worker.run("ip", "route", "replace", "default", "via", "10.0.2.2", "dev", "nat0")
        start_consul(worker, consul_client(worker, server))
        start_nomad(worker, nomad_client(server), f'bind_addr = "{worker.ip}"')
    server.wait_nodes(2)
    server.submit("feed", job("feed", count=2, group=GROUP, task=listen()))

    def addresses():
        return [instance["Service"]["Address"] for instance in passing(server, "feed")]

    wait("both instances pass at one address", lambda: addresses() == [NAT, NAT])
    wait_all_well(server)
    mentions = ["feed", NAT, "worker-1", "worker-2", "nat0", "network_interface"]
    yield Broken(server, rule="service-wrong-interface", mentions=mentions)

    follow(server, blanks={"<INTERFACE>": "eth0"})
    own = [host.ip for host in cluster.hosts[1:]]
    wait("each instance is at its node's address", lambda: sorted(addresses()) == own)
    wait_all_well(server)
    yield Healthy(server)
