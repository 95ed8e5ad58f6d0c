"""A CSI plugin's job changes its plugin id, and the old id stays listed with no instances.

The old id still expects an instance from that job, so garbage collection skips it.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.csi import counts, plugin_job, wait_counts
from kit.probes import current_alloc, wait_at_rest

FOLLOWS = ["csi-plugin-orphaned"]


def play(cluster):
    host = single(cluster)

    def plugins():
        return sorted(plugin["ID"] for plugin in host.nomad.get("/v1/plugins?type=csi"))

    host.submit("storage-driver", plugin_job("storage-driver", "monolith", "disks-old"))
    wait_counts(host, "disks-old", controllers="1/1", nodes="1/1")
    host.submit("storage-driver", plugin_job("storage-driver", "monolith", "disks-new"))
    current_alloc(host, "storage-driver")
    wait_counts(host, "disks-new", controllers="1/1", nodes="1/1")
    wait_at_rest(host)
    host.run("nomad", "system", "gc")
    wait("the old allocation is collected", lambda: len(host.nomad.get("/v1/allocations")) == 1)
    assert plugins() == ["disks-new", "disks-old"] and counts(host, "disks-old") == ("0/1", "0/1")
    yield Broken(host, rule="csi-plugin-orphaned", mentions=["disks-old", "storage-driver"])

    running = current_alloc(host, "storage-driver")["ID"]
    follow(host)
    assert current_alloc(host, "storage-driver")["ID"] == running
    host.run("nomad", "system", "gc")
    wait("the old id is gone", lambda: plugins() == ["disks-new"])
    wait_counts(host, "disks-new", controllers="1/1", nodes="1/1")
    yield Healthy(host)
