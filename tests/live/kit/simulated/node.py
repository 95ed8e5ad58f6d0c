"""A simulated Nomad client: its fingerprint, and the reports that it sends."""

import time
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Address

from harness.api import Json
from kit.simulated.rpc import Rpc, go_time

HOST_NETWORK = "private"
CORE_MHZ = 2500
RESERVED = {"Cpu": {"CpuShares": 500}, "Memory": {"MemoryMB": 1024}}
CNI_PLUGINS = """
    bandwidth bridge dhcp firewall host-device host-local ipvlan loopback macvlan portmap ptp sbr
    static tuning vlan vrf
""".split()
SIGNALS = """
    ABRT ALRM BUS CONT FPE HUP ILL INT IO IOT KILL NULL PIPE PROF QUIT SEGV STOP SYS TERM TRAP TSTP
    TTIN TTOU USR1 USR2 WINCH XCPU XFSZ
""".split()
DRIVERS = {
    "docker": {
        "driver.docker": "true",
        "driver.docker.bridge_ip": "172.17.0.1",
        "driver.docker.os_type": "linux",
        "driver.docker.runtimes": "io.containerd.runc.v2,runc",
        "driver.docker.version": "27.5.1",
    },
    "exec": {"driver.exec": "true"},
    "java": {"driver.java.version": "17.0.15"},
    "qemu": {"driver.qemu.version": "7.2.15"},
    "raw_exec": {},
}


def stable_id(*words: str) -> str:
    return str(uuid.uuid5(uuid.NAMESPACE_OID, "/".join(words)))


@dataclass(frozen=True)
class Node:
    """One simulated machine, which runs a Nomad client and a Consul client.

    `drivers` maps each detected driver to whether it is healthy.
    """

    number: int
    nomad_version: str
    consul_version: str = "1.20.1"
    datacenter: str = "dc1"
    pool: str = "default"
    node_class: str = "general"
    cores: int = 16
    memory_mb: int = 65536
    disk_mb: int = 500_000
    attributes: Mapping[str, str | None] = field(default_factory=dict)  # None removes one
    meta: Mapping[str, str] = field(default_factory=dict)
    drivers: Mapping[str, bool] = field(default_factory=lambda: {"docker": True, "exec": True})
    network_modes: Sequence[str] = ("bridge",)  # besides "host"
    host_networks: Sequence[str] = (HOST_NETWORK,)  # besides "default"
    unmatched_networks: Sequence[str] = ()  # configured, but with no address
    reserved: Json = field(default_factory=lambda: RESERVED)
    volumes: Mapping[str, bool] = field(default_factory=dict)  # name to whether it is read-only
    devices: Sequence[Json] = ()

    @property
    def name(self) -> str:
        return f"worker-{self.number:05}"

    @property
    def id(self) -> str:
        return stable_id("nomad", self.name)

    @property
    def secret(self) -> str:
        return stable_id("secret", self.name)

    @property
    def ip(self) -> str:
        return str(IPv4Address("10.64.0.1") + self.number)

    def register(self, rpc: Rpc) -> None:
        rpc.call("Node.Register", "", {"Node": self._fingerprint()})  # its secret is not yet known
        self.report_status(rpc, "ready")

    def report_status(self, rpc: Rpc, status: str) -> None:
        rpc.call("Node.UpdateStatus", self.secret, {"NodeID": self.id, "Status": status})

    def report_healthy(self, rpc: Rpc, allocs: Sequence[Json]) -> None:
        if allocs:
            rpc.call("Node.UpdateAlloc", self.secret, {"Alloc": [running(a) for a in allocs]})

    def report_crashing(self, rpc: Rpc, allocs: Sequence[Json]) -> None:
        if allocs:
            rpc.call("Node.UpdateAlloc", self.secret, {"Alloc": [crashing(a) for a in allocs]})

    def _fingerprint(self) -> Json:
        return {
            "ID": self.id,
            "SecretID": self.secret,
            "Name": self.name,
            "Datacenter": self.datacenter,
            "NodePool": self.pool,
            "NodeClass": self.node_class,
            "HTTPAddr": f"{self.ip}:4646",
            "Status": "initializing",
            "Attributes": self._attributes(),
            "Links": {"consul": f"dc1.{self.name}"},
            "Meta": {
                "connect.gateway_image": "envoyproxy/envoy:v${NOMAD_envoy_version}",
                "connect.sidecar_image": "envoyproxy/envoy:v${NOMAD_envoy_version}",
                "connect.log_level": "info",
                "connect.proxy_concurrency": "1",
                **self.meta,
            },
            "Drivers": {name: self._driver(name) for name in DRIVERS},
            "HostNetworks": {
                name: {"Name": name, "Interface": f"eth{nic}"}
                for nic, name in enumerate([*self.host_networks, *self.unmatched_networks], 1)
            },
            "HostVolumes": {
                name: {"Name": name, "Path": f"/srv/{name}", "ReadOnly": read_only}
                for name, read_only in self.volumes.items()
            },
            "NodeResources": self._resources(),
            "ReservedResources": self.reserved,
        }

    def _driver(self, name: str) -> Json:
        health = self.drivers.get(name)
        return {
            "Attributes": None if health is None else DRIVERS[name],
            "Detected": health is not None,
            "Healthy": bool(health),
            "HealthDescription": {True: "Healthy", False: "Failed to connect", None: ""}[health],
            "UpdateTime": go_time(time.time_ns()),
        }

    def _attributes(self) -> dict[str, str]:
        attributes = {
            "consul.connect": "true",
            "consul.datacenter": "dc1",
            "consul.dns.port": "8600",
            "consul.ft.namespaces": "false",
            "consul.grpc": "8502",
            "consul.server": "false",
            "consul.sku": "oss",
            "consul.version": self.consul_version,
            "cpu.arch": "amd64",
            "cpu.frequency": str(CORE_MHZ),
            "cpu.modelname": "AMD EPYC 7R13 Processor",
            "cpu.numcores": str(self.cores),
            "cpu.reservablecores": str(self.cores),
            "cpu.totalcompute": str(self.cores * CORE_MHZ),
            "kernel.arch": "x86_64",
            "kernel.name": "linux",
            "kernel.version": "6.1.0-31-amd64",
            "memory.totalbytes": str(self.memory_mb << 20),
            "nomad.bridge.hairpin_mode": "false",
            "nomad.service_discovery": "true",
            "nomad.version": self.nomad_version,
            "os.cgroups.version": "2",
            "os.name": "debian",
            "os.signals": ",".join(f"SIG{name}" for name in SIGNALS),
            "os.version": "12.11",
            "unique.advertise.address": f"{self.ip}:4646",
            "unique.consul.name": self.name,
            "unique.hostname": self.name,
            "unique.network.ip-address": self.ip,
            "unique.storage.bytestotal": str(self.disk_mb << 20),
            "unique.storage.volume": "/dev/nvme0n1p1",
        }
        attributes |= {f"plugins.cni.version.{name}": "v1.6.2" for name in CNI_PLUGINS}
        for name in self.drivers:
            attributes |= DRIVERS[name] | {f"driver.{name}": "1"}
        changed = {**attributes, **self.attributes}
        return {name: value for name, value in changed.items() if value is not None}

    def _resources(self) -> Json:
        links = [
            (f"eth{nic}", alias, str(IPv4Address(self.ip) + (nic << 20)))
            for nic, alias in enumerate(["default", *self.host_networks])
        ]
        modes = [{"Mode": mode} for mode in self.network_modes]
        cores = [{"ID": core, "Grade": True, "BaseSpeed": CORE_MHZ} for core in range(self.cores)]
        return {
            "Cpu": {  # what servers before 1.7 read; later ones read Processors
                "CpuShares": self.cores * CORE_MHZ,
                "TotalCpuCores": self.cores,
                "ReservableCpuCores": list(range(self.cores)),
            },
            "Processors": {"Topology": {"Nodes": b"\0", "Cores": cores}},
            "Memory": {"MemoryMB": self.memory_mb},
            "Disk": {"DiskMB": self.disk_mb},
            "MinDynamicPort": 20000,
            "MaxDynamicPort": 32000,
            "Networks": [
                *modes,
                {
                    "Mode": "host",
                    "Device": "eth0",
                    "IP": self.ip,
                    "CIDR": f"{self.ip}/32",
                    "MBits": 10000,
                },
            ],
            "Devices": list(self.devices),
            "NodeNetworks": modes
            + [
                {
                    "Mode": "host",
                    "Device": device,
                    "MacAddress": (b"\2\0" + IPv4Address(ip).packed).hex(":"),
                    "Speed": 10000,
                    "Addresses": [{"Family": "ipv4", "Alias": alias, "Address": ip}],
                }
                for device, alias, ip in links
            ],
        }


def running(alloc: Json) -> Json:
    """What a client reports for an allocation whose task has started and passed its checks."""
    now = time.time_ns()
    events = [
        {"Type": "Received", "Time": now, "DisplayMessage": "Task received by client"},
        {
            "Type": "Task Setup",
            "Time": now,
            "Message": "Building Task Directory",
            "DisplayMessage": "Building Task Directory",
            "Details": {"message": "Building Task Directory"},
        },
        {"Type": "Started", "Time": now, "DisplayMessage": "Task started by client"},
    ]
    state = {
        "State": "running",
        "StartedAt": go_time(now),
        "Events": [{"Details": {}} | event for event in events],
    }
    return {
        "ID": alloc["ID"],
        "NodeID": alloc["NodeID"],
        "ClientStatus": "running",
        "ClientDescription": "Tasks are running",
        "TaskStates": {"app": state},
        "DeploymentStatus": {"Healthy": True, "Timestamp": go_time(now)},
        "NetworkStatus": {},
    }


def crashing(alloc: Json) -> Json:
    """What a client reports for an allocation whose task exits after each restart."""
    report, now = running(alloc), time.time_ns()
    crash: list[Json] = [
        {"Type": "Terminated", "DisplayMessage": "Exit Code: 1", "ExitCode": 1},
        {"Type": "Restarting", "DisplayMessage": "Task restarting in 15s", "Details": {}},
    ]
    state = report["TaskStates"]["app"]
    events = [*crash, state["Events"][-1]] * 2 + crash
    state["Events"] = [event | {"Time": now + step} for step, event in enumerate(events)]
    state |= {"State": "pending", "Restarts": 3, "LastRestart": go_time(now)}
    return report | {"ClientStatus": "pending"}
