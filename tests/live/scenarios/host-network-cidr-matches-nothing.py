"""A host_network's cidr covers none of the node's addresses, so a job that needs it is blocked.

The node still lists the network, because that list only repeats the configuration. Then a
job is bound to a second node, which does not define the network.
"""

from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, nomad_client, start_nomad
from kit.hcl import block
from kit.jobs import constraint, job, port
from kit.probes import wait_blocked, wait_running

FOLLOWS = ["host-network-unmatched", "host-network-missing"]
NETWORKS = block("client", block('host_network "backplane"', 'cidr = "192.168.14.0/24"'))


def play(cluster):
    host = cluster.host("node-1")
    host.add_nic("ens10", "192.168.41.5/24")
    host.write("/etc/nomad.d/nomad.hcl", NOMAD_SERVER + nomad_client(host))
    host.write("/etc/nomad.d/networks.hcl", NETWORKS)
    host.start_nomad()
    host.wait_nodes(1)

    host.submit("replicator", job("replicator", group=port("sync", 'host_network = "backplane"')))
    wait_blocked(host, "replicator", "missing host network")
    yield Broken(host, rule="host-network-unmatched", mentions=["backplane", "192.168.14.0/24"])

    follow(host)
    wait_running(host, "replicator")
    yield Healthy(host)

    worker = cluster.host("worker-1")
    worker.add_nic("ens10", "192.168.41.6/24")
    start_nomad(worker, nomad_client(host))
    host.wait_nodes(2)
    there = constraint("node.unique.name", worker.name)
    host.submit("mirror", job("mirror", group=there + port("sync", 'host_network = "backplane"')))
    wait_blocked(host, "mirror", "missing host network")
    yield Broken(worker, rule="host-network-missing", mentions=["backplane", "192.168.41.0/24"])

    follow(worker)
    wait_running(host, "mirror")
    yield Healthy(worker)
