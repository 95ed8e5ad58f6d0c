"""A large healthy cluster."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from harness.api import Json, wait
from harness.cluster import Cluster
from kit.agents import add_server, nomad_version
from kit.hcl import block
from kit.simulated.catalog import agent_check, catalog_entries
from kit.simulated.node import HOST_NETWORK, Node
from kit.simulated.rpc import SECOND
from kit.simulated.server import PATIENT_SERVER, on_each_node, start_allocs

NODES_PER_JOB = 5
ALLOCS_PER_JOB = 50
NAMESPACES = ("default", "payments", "search", "platform")
CLASSES = ("general", "compute", "memory")
SPREAD = block("server", block("default_scheduler_config", 'scheduler_algorithm = "spread"'))
TXN_OPERATIONS = 64  # the most operations that Consul 1.8 accepts in one transaction
PATIENCE = 1800  # seconds, for each phase


def service_job(
    name: str,
    namespace: str,
    upstream: str,
    count: int = ALLOCS_PER_JOB,
    host_network: str = HOST_NETWORK,
) -> Json:
    """A job with two ports, a Consul service of its own name, and a template on `upstream`."""
    template = (
        'log_level = {{ keyOrDefault "config/log_level" "info" }}\n'
        f'{{{{ range service "{upstream}" }}}}\n'
        "upstream = {{ .Address }}:{{ .Port }}\n"
        "{{ end }}\n"
    )
    check = {
        "Name": "alive",
        "Type": "http",
        "Path": "/health",
        "Interval": 10 * SECOND,
        "Timeout": 2 * SECOND,
    }
    task = {
        "Name": "app",
        "Driver": "docker",
        "Config": {"image": f"example/{name}:1.4.2", "ports": ["http", "metrics"]},
        "Env": {"LISTEN": "0.0.0.0:${NOMAD_PORT_http}", "CONFIG": "/local/app.conf"},
        "Templates": [
            {"EmbeddedTmpl": template, "DestPath": "local/app.conf", "ChangeMode": "noop"}
        ],
        "Resources": {"CPU": 1000, "MemoryMB": 2048},
    }
    ports = [{"Label": "http"}, {"Label": "metrics", "HostNetwork": host_network}]
    group = {
        "Name": "app",
        "Count": count,
        "Update": {"ProgressDeadline": 3600 * SECOND},
        "Networks": [{"Mode": "host", "DynamicPorts": ports}],
        "Services": [{"Name": name, "PortLabel": "http", "Tags": ["http"], "Checks": [check]}],
        "Tasks": [task],
    }
    return {
        "ID": name,
        "Namespace": namespace,
        "Type": "service",
        "Datacenters": ["dc1"],
        "TaskGroups": [group],
    }


@contextmanager
def timed(phase: str) -> Iterator[None]:
    start = time.monotonic()
    yield
    print(f"fleet: {phase}: {time.monotonic() - start:.1f} s", file=sys.stderr, flush=True)


class Fleet:
    """`size` nodes, a fifth as many jobs and ten times as many allocations."""

    def __init__(self, cluster: Cluster, size: int) -> None:
        self.server = add_server(cluster, nomad=PATIENT_SERVER + SPREAD, consul="")
        self.jobs = [f"app-{number:04}" for number in range(size // NODES_PER_JOB)]
        nomad = ".".join(map(str, nomad_version(self.server)))
        consul = self.server.consul.get("/v1/agent/self")["Config"]["Version"]
        self.nodes = [
            Node(n, nomad, consul, node_class=CLASSES[n % 3], meta={"rack": f"r{n % 20}"})
            for n in range(size)
        ]
        with timed(f"register {size} nodes"):
            on_each_node(self.server, self.nodes, Node.register)
        with timed(f"run {len(self.jobs)} jobs"):
            self._submit_jobs()
            self._start_allocs(self.nodes)
            self._wait("every deployment succeeds", self._deployed)

    def submit(self, job: Json) -> None:
        self.server.nomad.put(f"/v1/jobs?namespace={job['Namespace']}", {"Job": job})

    def evaluations(self, status: str) -> list[Json]:
        found: list[Json] = self.server.nomad.get(f"/v1/evaluations?namespace=*&status={status}")
        return found

    def lose_nodes(self, count: int) -> None:
        """Takes the first nodes down. The other nodes take over their allocations."""
        dead, alive = self.nodes[:count], self.nodes[count:]
        on_each_node(self.server, dead, lambda node, rpc: node.report_status(rpc, "down"))
        self._write_catalog([agent_check(node, alive=False) for node in dead])
        self._start_allocs(alive)

    def block_job(self, name: str) -> None:
        """Submits a job that needs a host network which no node has."""
        self.submit(service_job(name, "default", self.jobs[0], count=2, host_network="storage"))
        self._wait("the job is blocked", lambda: bool(self.evaluations("blocked")))

    def crash_tasks(self, jobs: Sequence[str]) -> None:
        """Every running allocation of these jobs begins a crash loop."""
        on_node = defaultdict(list)
        for name in jobs:
            path = f"/v1/job/{name}/allocations?namespace={self.namespace(name)}"
            for alloc in self.server.nomad.get(path):
                if alloc["ClientStatus"] == "running":
                    on_node[alloc["NodeID"]].append(alloc)
        on_each_node(
            self.server, self.nodes, lambda it, rpc: it.report_crashing(rpc, on_node[it.id])
        )

    def namespace(self, job: str) -> str:
        return NAMESPACES[self.jobs.index(job) % len(NAMESPACES)]

    def _submit_jobs(self) -> None:
        for namespace in NAMESPACES[1:]:
            self.server.nomad.put(f"/v1/namespace/{namespace}", {"Name": namespace})
        for number, name in enumerate(self.jobs):
            self.submit(service_job(name, self.namespace(name), upstream=self.jobs[number // 2]))

    def _start_allocs(self, nodes: Sequence[Node]) -> None:
        self._wait("every allocation is placed", lambda: not self.evaluations("pending"))
        allocs = start_allocs(self.server, nodes)
        self._write_catalog([op for node in nodes for op in catalog_entries(node, allocs[node.id])])

    def _deployed(self) -> bool:
        deployments = self.server.nomad.get("/v1/deployments?namespace=*")
        done = sum(deployment["Status"] == "successful" for deployment in deployments)
        return done == len(self.jobs) and not self.evaluations("pending")

    def _write_catalog(self, operations: Sequence[Json]) -> None:
        for start in range(0, len(operations), TXN_OPERATIONS):
            self.server.consul.put("/v1/txn", operations[start : start + TXN_OPERATIONS])

    def _wait(self, what: str, probe: Callable[[], bool]) -> None:
        """Polls less often in a larger fleet, where each poll takes time from the scheduler."""

        def paced() -> bool:
            time.sleep(len(self.nodes) / 2000)
            return probe()

        wait(what, paced, PATIENCE)
