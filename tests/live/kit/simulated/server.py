"""The real servers, as simulated clients use them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness.api import Json
from harness.host import Host
from kit.hcl import block
from kit.simulated.node import Node
from kit.simulated.rpc import Rpc

# Simulated clients send no heartbeats.
PATIENT_SERVER = block("server", 'heartbeat_grace = "24h"')
RPC_CONNECTIONS = 32  # the server holds each allocation update for 50 ms, and allows 100


def on_each_node(server: Host, nodes: Sequence[Node], action: Callable[[Node, Rpc], None]) -> None:
    def work(share: Sequence[Node]) -> None:
        with closing(Rpc(server.ip)) as rpc:
            for node in share:
                action(node, rpc)

    with ThreadPoolExecutor(RPC_CONNECTIONS) as pool:
        list(pool.map(work, (nodes[i::RPC_CONNECTIONS] for i in range(RPC_CONNECTIONS))))


def start_allocs(server: Host, nodes: Sequence[Node]) -> dict[str, list[Json]]:
    """Makes the nodes run their pending allocations, and returns those by node ID."""
    pending = defaultdict(list)
    for namespace in server.nomad.get("/v1/namespaces"):
        path = f"/v1/allocations?namespace={namespace['Name']}&resources=true&task_states=false"
        for alloc in server.nomad.get(path):
            if alloc["ClientStatus"] == "pending":
                pending[alloc["NodeID"]].append(alloc)
    on_each_node(server, nodes, lambda node, rpc: node.report_healthy(rpc, pending[node.id]))
    return pending
