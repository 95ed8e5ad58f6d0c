"""Seeded jobs, in the API's JSON form, that ask for what `varied_nodes` may or may not have.

Whether a job fits must not depend on the order in which the scheduler tries nodes. So a job has
one group that competes for room, at most one `distinct_property`, and one kind of device request.
"""

from random import Random

from harness.api import Json
from kit.simulated.node import Node
from kit.simulated.varied_nodes import META, some

DATACENTERS = [
    *(["*"], ["*"], ["*"], ["eu-*"], ["eu-west-1"], ["*-1"], ["eu-*-1", "us-east-1"]),
    *(["eu-west-2", "ap-south-1"], ["us-*"], ["eu-west"], ["eu-west-?"]),
]
VERSIONS = [
    *(">= 1.10", "< 1.10.0", "~> 1.9", "~> 1.9.0", ">= 2.0.0", "= 2.0.0", "1.2.0", "!= 2.0.0"),
    *("> 1.10.0, < 2.0.0", ">= 2.0.0-alpha, < 2.0.0", "> 2.1.0", ">= 3", "<= 1.2"),
]
SEMVERS = [version for version in VERSIONS if "~>" not in version]
WORDS = {
    "${meta.rack}": [*META["rack"], "r4", "${meta.tier}"],
    "${meta.tier}": ["gold", "Gold", "bronze"],
    "${meta.absent}": ["x"],
    "${attr.cpu.arch}": ["amd64", "arm64", "x86_64"],
    "${attr.os.name}": ["debian", "ubuntu", "windows"],
    "${node.class}": ["general", "compute", "memory"],
    "${node.datacenter}": ["eu-west-1", "eu-north-1"],
    "${node.pool}": ["default", "render"],
    "${node.unique.name}": ["worker-00003", "worker-00011", "worker-3"],
    "${attr.unique.hostname}": ["worker-00007", "${node.unique.name}"],
    "meta.rack": ["r1", "meta.rack"],
}
ORDERED = {
    "${meta.weight}": ["9", "10", "2.5", "50", "1000", "h"],
    "${attr.cpu.numcores}": ["2", "4", "10"],
    "${attr.os.version}": ["10", "22.04"],
    "${meta.rack}": ["r10", "r2"],
}
PATTERNS = {
    "${meta.rack}": ["^r[12]$", r"r\d\d", "^R", "(?i)^R3"],
    "${attr.kernel.version}": [r"^6\.", "generic$", "el9"],
    "${node.unique.name}": ["0000[0-4]$", "^db-"],
}
SETS = {"${meta.features}": ["ssd", "ssd,gpu", "nvme, gpu", "tape", "tape,nvme", "ss"]}
OPERATORS = {
    **dict.fromkeys(["=", "==", "is", "!=", "not"], WORDS),
    **dict.fromkeys(["<", "<=", ">", ">="], ORDERED),
    **dict.fromkeys(["set_contains", "set_contains_all", "set_contains_any"], SETS),
    **dict.fromkeys(["is_set", "is_not_set"], {target: [""] for target in WORDS}),
    "regexp": PATTERNS,
    "version": {"${meta.release}": VERSIONS, "${attr.kernel.version}": [">= 6.0", "< 6"]},
    "semver": {"${meta.release}": SEMVERS, "${attr.consul.version}": [">= 1.16.4", "< 1.7.0"]},
}
CONFIGS: dict[str, Json] = {
    "docker": {"image": "example/app:1.0"},
    "exec": {"command": "/bin/app"},
    "raw_exec": {"command": "/bin/app"},
    "java": {"jar_path": "local/app.jar"},
    "qemu": {"image_path": "local/app.img"},
}
DEVICE_NAMES = ["gpu", "nvidia/gpu", "nvidia/gpu/T4", "amd/gpu", "fpga"]
DEVICE_CONSTRAINTS = [
    {"LTarget": "${device.attr.memory}", "Operand": ">=", "RTarget": "20000 MiB"},
    {"LTarget": "${device.attr.memory}", "Operand": ">", "RTarget": "80 GiB"},
    {"LTarget": "${device.model}", "Operand": "!=", "RTarget": "T4"},
]
STATIC_PORTS = [22, 80, 443, 443, 5432, 5432, 8080]


def varied_job(random: Random, name: str) -> Json:
    group = _group(random)
    job: Json = {
        "ID": name,
        "Name": name,
        "Type": random.choice(["service", "service", "batch"]),
        "Datacenters": random.choice(DATACENTERS),
        "NodePool": random.choice(["default", "default", "all", "render"]),
        "Constraints": _constraints(random),
        "TaskGroups": [group],
    }
    if random.random() < 0.1:
        job["TaskGroups"].append(_small_group(random))
        group["Constraints"] += _distinct(random)
    else:
        random.choice([job, group])["Constraints"] += _distinct(random)
    return job


def pinned_job(random: Random, name: str, node: Node) -> Json:
    """A job with one allocation that can run only on this node, so that the load is seeded too."""
    driver = random.choice(list(node.drivers) or ["exec"])
    group: Json = {
        "Name": "app",
        "EphemeralDisk": {"SizeMB": random.choice([300, 1000, 6000])},
        "Networks": [{"Mode": "host", "ReservedPorts": _ports(random, random.choice([0, 1, 2]))}],
        "Tasks": [_task("app", driver, _resources(random))],
    }
    _add_devices(random, group["Tasks"])
    return {
        "ID": name,
        "Name": name,
        "Datacenters": [node.datacenter],
        "NodePool": node.pool,
        "Constraints": [{"LTarget": "${node.unique.name}", "Operand": "=", "RTarget": node.name}],
        "TaskGroups": [group],
    }


def _constraints(random: Random) -> list[Json]:
    if random.random() < 0.65:
        return []
    operator = random.choice(list(OPERATORS))
    target, values = random.choice(list(OPERATORS[operator].items()))
    return [{"LTarget": target, "Operand": operator, "RTarget": random.choice(values)}]


def _distinct(random: Random) -> list[Json]:
    by_property = {
        "Operand": "distinct_property",
        "LTarget": random.choice(["${meta.rack}", "${node.datacenter}", "${meta.absent}"]),
        "RTarget": random.choice(["", "1", "2"]),
    }
    by_host = {"Operand": "distinct_hosts", "RTarget": random.choice(["", "true", "true", "false"])}
    return some(random, [by_host, by_property], 0.12)


def _group(random: Random) -> Json:
    drivers = random.choices(list(CONFIGS), [10, 10, 2, 2, 0.5], k=random.choice([1, 1, 1, 2]))
    tasks = [_task(f"task-{n}", driver, _resources(random)) for n, driver in enumerate(drivers)]
    tasks[0]["Constraints"] = _constraints(random)
    _add_devices(random, tasks)
    if len(tasks) > 1 and random.random() < 0.5:
        tasks[1]["Lifecycle"] = {"Hook": "prestart", "Sidecar": random.random() < 0.5}
    group: Json = {
        "Name": "app",
        "Constraints": _constraints(random),
        "EphemeralDisk": {"SizeMB": random.choices([300, 2000, 9000, 50_000], [20, 2, 2, 1])[0]},
        "Tasks": tasks,
    }
    if random.random() < 0.4:
        group["Networks"] = [_network(random)]
        if random.random() < 0.3:
            provider = random.choice(["consul", "nomad"])
            group["Services"] = [{"Name": "app", "PortLabel": "http", "Provider": provider}]
    if random.random() < 0.12:
        source = random.choice(["data", "data", "certs", "logs"])
        volume = {"Name": "v", "Type": "host", "Source": source, "ReadOnly": random.random() < 0.5}
        group["Volumes"] = {"v": volume}
    return group


def _small_group(random: Random) -> Json:
    return {
        "Name": "helper",
        "Constraints": _constraints(random),
        "EphemeralDisk": {"SizeMB": 40},
        # A group without a network is checked against the network of the group tried first.
        "Networks": [{"Mode": "host"}],
        "Tasks": [_task("helper", "exec", {"CPU": 20, "MemoryMB": 20})],
    }


def _network(random: Random) -> Json:
    return {
        "Mode": random.choice(["host", "host", "", "bridge", "bridge", "cni/overlay"]),
        "DynamicPorts": [{"Label": "http", "HostNetwork": _host_network(random)}],
        "ReservedPorts": _ports(random, random.choice([0, 1, 1, 2])),
    }


def _ports(random: Random, count: int) -> list[Json]:
    return [
        {"Label": f"p{number}", "Value": number, "HostNetwork": _host_network(random)}
        for number in dict.fromkeys(random.choices(STATIC_PORTS, k=count))
    ]


def _host_network(random: Random) -> str:
    names = ["", "private", "storage", "${meta.network}", "public"]
    return random.choices(names, [20, 4, 3, 2, 1])[0]


def _task(name: str, driver: str, resources: Json) -> Json:
    logs = {"MaxFiles": 1, "MaxFileSizeMB": 1}
    config = CONFIGS[driver]
    return {
        "Name": name,
        "Driver": driver,
        "Config": config,
        "Resources": resources,
        "LogConfig": logs,
    }


def _add_devices(random: Random, tasks: list[Json]) -> None:
    if random.random() < 0.12:
        device = {
            "Name": random.choice(DEVICE_NAMES),
            "Count": random.choice([1, 1, 2, 3]),
            "Constraints": some(random, DEVICE_CONSTRAINTS, 0.15),
        }
        for task in tasks:
            task["Resources"]["Devices"] = [device]


def _resources(random: Random) -> Json:
    memory = random.choices([100, 500, 1500, 4000, 15_000, 20_000], [20, 10, 6, 3, 1, 0.5])[0]
    resources: Json = {"MemoryMB": memory}
    if random.random() < 0.12:
        resources["Cores"] = random.choice([1, 1, 2, 4, 8])
    else:
        resources["CPU"] = random.choices([100, 1000, 4000, 9500, 19_900], [20, 8, 4, 1, 0.5])[0]
    return resources
