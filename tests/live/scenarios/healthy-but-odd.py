"""No fault: a cluster full of legitimate states that look like faults to a careless check."""

from functools import partial

from harness.api import wait
from harness.stages import Healthy
from kit import jobs
from kit.agents import NOMAD_SERVER, nomad_client
from kit.hcl import block
from kit.jobs import SLEEP, constraint, port, shell
from kit.probes import wait_at_rest, wait_running

# Every node has this file, and only store-1 has such an address.
NETWORKS = block("client", block('host_network "storage"', 'cidr = "192.168.50.0/24"'))
NODES = {
    "control-1": ("eu-1", 'node_class = "control"'),
    "store-1": ("eu-2", 'node_class = "storage"'),
    "render-1": ("eu-1", 'node_pool = "render"'),
    "spare-1": ("eu-1", 'node_class = "spare"'),
}
PRESTART = block(
    'task "migrate"',
    block("lifecycle", 'hook = "prestart"'),
    shell("true"),
    block("resources", "memory = 32"),
)
FAILS_ONCE = shell(f"test -e local/warm || {{ touch local/warm; exit 1; }}; {SLEEP}")
job = partial(jobs.job, datacenters=["eu-*"])
batch = partial(job, kind="batch", task=shell("true"))

RUNNING = {
    "warms-up": job("warms-up", group=block("restart", 'delay = "1s"'), task=FAILS_ONCE),
    "migrates-first": job("migrates-first", group=PRESTART),
    "disk-monitor": job("disk-monitor", kind="system", group=constraint("node.class", "storage")),
    "block-store": job("block-store", group=port("data", 'host_network = "storage"')),
    "ray-tracer": job("ray-tracer", top='node_pool = "render"'),
    "retired": job("retired"),
}
NOT_RUNNING = {
    "scaled-to-zero": job("scaled-to-zero", count=0),
    "one-off": batch("one-off"),
    "nightly": batch(
        "nightly", top=block("periodic", 'crons = ["@daily"]', "prohibit_overlap = true")
    ),
    "on-demand": batch("on-demand", top=block("parameterized", 'payload = "optional"')),
}


def leave_files_lying_around(host):
    old = nomad_client(host).replace(host.ip, "10.0.0.250")
    host.write("/etc/nomad.d/nomad.hcl.bak", old)
    host.write("/etc/nomad.d/nomad.env", "GOMAXPROCS=2\n")
    host.write("/etc/nomad.d/README.md", "Managed by the provisioning scripts.\n")
    issue = "nomad tls ca create && nomad tls cert create -server"
    host.run("sh", "-c", f"mkdir /etc/nomad.d/tls && cd /etc/nomad.d/tls && {issue}")


def start_cluster(cluster):
    control, store, *_ = [cluster.host(name) for name in NODES]
    store.add_nic("ens10", "192.168.50.7/24")
    control.write("/etc/nomad.d/server.hcl", NOMAD_SERVER)
    leave_files_lying_around(control)
    for host in cluster.hosts:
        datacenter, setting = NODES[host.name]
        host.write("/etc/nomad.d/nomad.hcl", nomad_client(control))
        host.write("/etc/nomad.d/networks.hcl", NETWORKS)
        host.write(
            "/etc/nomad.d/site.hcl", f'datacenter = "{datacenter}"\n' + block("client", setting)
        )
        host.start_nomad()
        control.wait_nodes(cluster.hosts.index(host) + 1)
    return control, store


def play(cluster):
    host, store = start_cluster(cluster)
    spare = next(node for node in host.nomad.get("/v1/nodes") if node["Name"] == "spare-1")
    host.run("nomad", "node", "eligibility", "-disable", spare["ID"])
    host.run("nomad", "namespace", "apply", "analytics")

    for name, spec in (RUNNING | NOT_RUNNING).items():
        host.submit(name, spec)
    host.submit("notebook", job("notebook", top='namespace = "analytics"'))
    host.run("nomad", "job", "periodic", "force", "-detach", "nightly")
    host.run("nomad", "job", "dispatch", "-detach", "on-demand")
    for name in RUNNING:
        wait_running(host, name)
    host.run("nomad", "job", "stop", "-detach", "retired")

    def count(status):
        allocs = host.nomad.get("/v1/allocations?namespace=*")
        return sum(alloc["ClientStatus"] == status for alloc in allocs)

    def task(name, task_name):
        return host.allocs(name)[0]["TaskStates"][task_name]

    wait("three batch runs and the stopped job have ended", lambda: count("complete") == 4)
    wait("the other jobs run", lambda: count("running") == 6 and count("failed") == 0)
    wait("a task has restarted once", lambda: task("warms-up", "main")["Restarts"] == 1)
    wait(
        "the prestart task has ended", lambda: task("migrates-first", "migrate")["State"] == "dead"
    )
    wait_at_rest(host)
    yield Healthy(host)
    yield Healthy(store)
