"""A host_network's cidr covers none of the node's addresses, so a job that needs it is blocked.

The node still lists the network, because that list only repeats the configuration.
"""

from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, nomad_client
from kit.hcl import block
from kit.jobs import job, port
from kit.probes import wait_blocked, wait_running


def start_with_network(host, cidr):
    network = block('host_network "backplane"', f'cidr = "{cidr}"')
    host.write("/etc/nomad.d/networks.hcl", block("client", network))
    host.start_nomad()
    host.wait_nodes(1)


def play(cluster):
    host = cluster.host("node-1")
    host.add_nic("ens10", "192.168.41.5/24")
    host.write("/etc/nomad.d/nomad.hcl", NOMAD_SERVER + nomad_client(host))
    start_with_network(host, "192.168.14.0/24")

    host.submit("replicator", job("replicator", group=port("sync", 'host_network = "backplane"')))
    wait_blocked(host, "replicator", "missing host network")
    yield Broken(host, rule="host-network-unmatched", mentions=["backplane", "192.168.14.0/24"])

    start_with_network(host, "192.168.41.0/24")
    wait_running(host, "replicator")
    yield Healthy(host)
