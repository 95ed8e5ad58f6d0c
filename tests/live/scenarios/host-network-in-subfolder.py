"""A host_network block is in a subdirectory of the config directory, which Nomad does not read.

Every machine has the file. Only the server names the subdirectory on its command line, so a system
job that needs the network runs only on the server.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, nomad_client

FOLLOWS = ["config-file-not-loaded", "config-not-applied"]
NETWORKS = """
    client {
      host_network "private-1" {
        interface = "ens10"
        cidr      = "10.0.0.0/24"
      }
    }
"""
JOB = """
    job "exporter" {
      datacenters = ["dc1"]
      type        = "system"

      group "exporter" {
        network {
          mode = "host"
          port "metrics" {
            static       = 9100
            host_network = "private-1"
          }
        }

        task "exporter" {
          driver = "raw_exec"
          config {
            command = "/bin/sleep"
            args    = ["3600"]
          }
        }
      }
    }
"""


def play(cluster):
    server, *workers = (
        cluster.host(name, nic="ens10") for name in ("server", "worker-1", "worker-2")
    )
    server.write("/etc/nomad.d/server.hcl", NOMAD_SERVER)
    for host in cluster.hosts:
        host.write("/etc/nomad.d/nomad.hcl", nomad_client(server))
        host.write("/etc/nomad.d/config/networks.hcl", NETWORKS)
    server.start_nomad(["-config=/etc/nomad.d", "-config=/etc/nomad.d/config"])
    server.wait_nodes(1)
    for worker in workers:
        worker.start_nomad()
    server.wait_nodes(3)
    server.submit("exporter", JOB)
    wait("the job runs on the server alone", lambda: len(server.allocs("exporter")) == 1)

    # On the server, nclu has only the API. On a worker, it can also find the unread file.
    yield Broken(
        server, rule="host-network-missing", mentions=["private-1", "worker-1", "worker-2"]
    )
    yield Broken(
        workers[0],
        rule="config-file-not-loaded",
        mentions=["/etc/nomad.d/config/networks.hcl", "private-1"],
    )

    # The first worker gets only half of the fix.
    follow(workers[0], "config-file-not-loaded", check=False, restart=False)
    yield Broken(workers[0], rule="config-not-applied", mentions=["private-1", "restarts-client"])

    follow(workers[0], "config-not-applied", check=False)
    follow(workers[1], "config-file-not-loaded")
    wait("the job runs on every node", lambda: len(server.allocs("exporter")) == 3)
    yield Healthy(workers[0])

    # A file that the operator may not read is not checked: it is neither empty nor wrong.
    workers[0].run("chmod", "600", "/etc/nomad.d/networks.hcl")
    yield Healthy(workers[0], root=False)
