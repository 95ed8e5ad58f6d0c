"""A node disconnects, with one job that waits to be replaced and one that never is. It flaps."""

from functools import partial

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken
from kit.agents import QUICK_HEARTBEATS, add_server, add_worker, node
from kit.hcl import block
from kit.jobs import job
from kit.probes import wait_deployed

FOLLOWS = ["node-down", "node-flapping"]
DELAY = block("reschedule", 'delay = "20m"', 'delay_function = "constant"', "unlimited = true")


def disconnect(replace):
    return block("disconnect", 'lost_after = "6h"', f"replace = {replace}")


def play(cluster):
    server = add_server(cluster, nomad=QUICK_HEARTBEATS)
    worker = add_worker(cluster)
    server.submit("patient", job("patient", group=disconnect("true") + DELAY))
    server.submit("pinned", job("pinned", group=disconnect("false")))
    wait_deployed(server, "patient", "pinned")

    def is_ready(wanted):
        return (node(server, worker.name)["Status"] == "ready") == wanted

    worker.stop("nomad")
    for name in ("patient", "pinned"):
        wait(f"{name} is unknown", partial(server.allocs, name, "unknown"))
    yield Broken(server, rule="alloc-disconnected", mentions=["worker-1", "pinned"])
    follow(server, "node-down")
    wait("the node is back", partial(is_ready, True))

    for _ in range(2):
        worker.stop("nomad")
        wait("the node is gone", partial(is_ready, False))
        worker.start_nomad()
        wait("the node is back", partial(is_ready, True))
    yield Broken(server, rule="node-flapping", mentions=["worker-1", "heartbeat_grace"])
    follow(server, "node-flapping", check=False)  # the missed heartbeats count for some minutes
    settings = wait("the server answers", lambda: server.nomad.get("/v1/agent/self"))["config"]
    assert settings["Server"]["HeartbeatGrace"] == 10 * 10**9
