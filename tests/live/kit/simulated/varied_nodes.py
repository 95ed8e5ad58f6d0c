"""Seeded nodes that differ in everything that the scheduler looks at."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

from harness.api import Json
from kit.simulated.node import CNI_PLUGINS, Node

T = TypeVar("T")

DATACENTERS = ["eu-west-1", "eu-west-1", "eu-west-2", "eu-north-1", "us-east-1"]
RELEASES = ["1.2", "1.9.3", "1.10.0", "2.0.0-beta1", "2.0.0", "v2.1.0+ent", "2.1.0.7", "nightly"]
META = {
    "rack": ["r1", "r2", "r3", "r10"],
    "tier": ["gold", "silver", "Gold", ""],
    "weight": ["5", "10", "9", "100", "2.5", "10.0", "heavy"],
    "features": ["ssd", "ssd,gpu", "gpu, nvme ,ssd", "nvme"],
    "release": RELEASES,
    "network": ["private", "storage"],
}
DEVICES = [("nvidia", "gpu", "T4", 16), ("nvidia", "gpu", "A100", 80), ("amd", "gpu", "MI50", 32)]


def some(random: Random, items: Sequence[T], share: float) -> list[T]:
    return [item for item in items if random.random() < share]


def varied_node(random: Random, number: int, nomad_version: str) -> Node:
    networks = some(random, ["private", "storage"], 0.6)
    unmatched = networks[-1:] if random.random() < 0.25 else []
    meta = {key: random.choice(META[key]) for key in some(random, list(META), 0.8)}
    return Node(
        number,
        nomad_version,
        datacenter=random.choice(DATACENTERS),
        pool=random.choice(["default", "default", "default", "render"]),
        node_class=random.choice(["general", "general", "compute", ""]),
        cores=random.choice([2, 4, 8]),
        # Requests are multiples of 100. The extra 50 is for the small second group of some jobs.
        memory_mb=random.choice([2050, 4050, 8050, 16050]),
        disk_mb=random.choice([2050, 10_050, 50_050]),
        attributes=_attributes(random),
        # The scheduler checks one node for each computed class, but a class does not cover all
        # that a node has. With a class for each node, the result does not depend on their order.
        meta=meta | {"serial": str(number)},
        drivers={
            name: random.random() < 0.85
            for name in some(random, ["docker", "exec"], 0.9)
            + some(random, ["raw_exec", "java"], 0.3)
        },
        network_modes=some(random, ["bridge"], 0.8) + some(random, ["cni/overlay"], 0.3),
        host_networks=[name for name in networks if name not in unmatched],
        unmatched_networks=unmatched,
        reserved={
            "Cpu": {"CpuShares": random.choice([50, 450])},
            "Memory": {"MemoryMB": random.choice([0, 500, 1000])},
            "Disk": {"DiskMB": random.choice([0, 1000])},
            "Networks": {"ReservedHostPorts": random.choice(["", "22", "22,80,8000-8100"])},
        },
        volumes={name: random.random() < 0.4 for name in some(random, ["data", "certs"], 0.3)},
        devices=[_device(random, *model) for model in some(random, DEVICES, 0.2)],
    )


def _attributes(random: Random) -> dict[str, str | None]:
    attributes: dict[str, str | None] = {
        "cpu.arch": random.choice(["amd64", "amd64", "arm64"]),
        "os.name": random.choice(["debian", "ubuntu", "rocky"]),
        "os.version": random.choice(["12.11", "22.04", "9.4"]),
        "kernel.version": random.choice(["5.15.0-91-generic", "6.1.0-31-amd64", "6.8.12"]),
        "consul.version": random.choice(["1.20.1", "1.16.4+ent", "1.7.3", "1.6.2", None]),
        "nomad.service_discovery": random.choice(["true", "true", "false"]),
    }
    cni = random.choice(["v1.6.2", "v1.6.2", "v1.1.1", "v0.3.1", None])
    return attributes | {f"plugins.cni.version.{name}": cni for name in CNI_PLUGINS}


def _device(random: Random, vendor: str, kind: str, model: str, memory_gib: int) -> Json:
    instances = range(random.choice([1, 2, 4]))
    return {
        "Vendor": vendor,
        "Type": kind,
        "Name": model,
        "Instances": [{"ID": f"{model}-{n}", "Healthy": random.random() < 0.85} for n in instances],
        "Attributes": {"memory": {"Int": memory_gib, "Unit": "GiB"}},
    }
