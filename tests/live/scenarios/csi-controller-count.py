"""A CSI controller job goes from two instances to one, and Nomad still expects two.

When an allocation ends, Nomad takes the expected count from the job version that the allocation
ran. A finished deployment corrects the count. So the wrong count stays only if the old controller
takes longer to shut down than the deployment takes to finish.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, nomad_client
from kit.csi import counts, plugin_job, wait_counts
from kit.probes import wait_at_rest

FOLLOWS = ["csi-count-stale"]


def controller(count):
    return plugin_job("ebs-controller", "controller", "disks", count, ["--linger", "8"])


def play(cluster):
    server, _ = cluster.host("server"), cluster.host("worker-1")
    server.write("/etc/nomad.d/server.hcl", NOMAD_SERVER)
    for count, host in enumerate(cluster.hosts, 1):
        host.write("/etc/nomad.d/nomad.hcl", nomad_client(server))
        host.start_nomad()
        server.wait_nodes(count)
    server.submit("ebs-controller", controller(2))
    server.submit("ebs-nodes", plugin_job("ebs-nodes", "node", "disks"))
    wait_counts(server, "disks", controllers="2/2", nodes="2/2")
    wait_at_rest(server)
    yield Healthy(server)

    def statuses():
        return sorted(
            a["ClientStatus"] for a in server.nomad.get("/v1/job/ebs-controller/allocations")
        )

    server.submit("ebs-controller", controller(1))
    wait("one controller has ended", lambda: statuses() == ["complete", "running"])
    wait_at_rest(server)
    wait_counts(server, "disks", controllers="1/2", nodes="2/2")
    server.submit("ebs-controller", controller(1))  # the same file again makes no new version
    server.run("nomad", "system", "reconcile", "summaries")
    wait_at_rest(server)
    assert counts(server, "disks") == ("1/2", "2/2")
    yield Broken(server, rule="csi-count-stale", mentions=["disks", "ebs-controller"])

    follow(server)
    wait_at_rest(server)
    wait_counts(server, "disks", controllers="1/1", nodes="2/2")
    yield Healthy(server)
