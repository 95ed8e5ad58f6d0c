"""What a simulated node's Consul agent would write to the catalog."""

import hashlib
from collections.abc import Iterator, Sequence

from harness.api import Json
from kit.simulated.node import Node, stable_id


def catalog_entries(node: Node, allocs: Sequence[Json]) -> Iterator[Json]:
    """The transaction operations that put this node and its services in Consul."""
    entry = {
        "ID": stable_id("consul", node.name),
        "Node": node.name,
        "Address": node.ip,
        "Datacenter": "dc1",
        "TaggedAddresses": dict.fromkeys(("lan", "lan_ipv4", "wan", "wan_ipv4"), node.ip),
        "Meta": {"consul-network-segment": ""},
    }
    yield {"Node": {"Verb": "set", "Node": entry}}
    yield agent_check(node, alive=True)
    agent_id = "_nomad-client-cdyusunvrwruxacu52rhuhx45lfaqq4j"  # a hash of name, port and tags
    yield from _service(node, agent_id, "nomad-client", node.ip, 4646, "/v1/agent/health")
    for alloc in allocs:
        job = alloc["JobID"]
        ports = {port["Label"]: port for port in alloc["AllocatedResources"]["Shared"]["Ports"]}
        service_id = f"_nomad-task-{alloc['ID']}-group-{alloc['TaskGroup']}-{job}-http"
        http = ports["http"]
        yield from _service(node, service_id, job, http["HostIP"], http["Value"], "/health")


def agent_check(node: Node, alive: bool) -> Json:
    output = "Agent alive and reachable" if alive else "Agent not live or unreachable"
    status = "passing" if alive else "critical"
    return _check(node, "simulatedHealth", "Serf Health Status", output, status=status)


def _service(node: Node, id: str, name: str, ip: str, port: int, path: str) -> Iterator[Json]:
    service = {
        "ID": id,
        "Service": name,
        "Tags": ["http"],
        "Address": ip,
        "Port": port,
        "Meta": {"external-source": "nomad"},
        "Weights": {"Passing": 1, "Warning": 1},
    }
    yield {"Service": {"Verb": "set", "Node": node.name, "Service": service}}
    check_id = f"_nomad-check-{hashlib.sha1(id.encode()).hexdigest()}"
    output = f'HTTP GET http://{ip}:{port}{path}: 200 OK Output: {{"status":"ok"}}'
    yield _check(node, check_id, "alive", output, service_id=id)


def _check(
    node: Node, id: str, name: str, output: str, service_id: str = "", status: str = "passing"
) -> Json:
    check = {
        "Node": node.name,
        "CheckID": id,
        "Name": name,
        "Status": status,
        "Output": output,
        "ServiceID": service_id,
    }
    return {"Check": {"Verb": "set", "Check": check}}
