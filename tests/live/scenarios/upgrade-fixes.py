"""A cluster on Nomad 1.9 has a config and jobs that 1.11 would refuse, ignore or break.

The operator follows the fixes of `nclu what-if upgrade`, and then upgrades the cluster.
"""

from collections.abc import Iterator

from harness.api import wait
from harness.cluster import Cluster
from harness.follow import follow
from harness.report import Operator, expect
from harness.stages import Blind, Broken, Claim, Healthy, Stage
from kit.agents import node, wait_takes_nodes
from kit.consul_acl import NOMAD_CLIENT_RULES, give_nomad_token, guarded_mesh
from kit.hcl import block
from kit.jobs import job
from kit.mesh import connect_job, wait_sidecar_token
from kit.probes import current_alloc, replace_alloc, wait_all_well
from kit.upgrades import install

NOMAD, NEW = "1.9.7", "1.11.3"
CONTAINERS = True  # Nomad 1.9 runs no task without control groups
CONDA = [("nomad", NEW), ("nomad", NOMAD)]
FOLLOWS = [
    "upgrade-breaks",
    "upgrade-config-refused",
    "upgrade-key-ignored",
    "upgrade-submission-rejected",
]
WHAT_IF = ["what-if", "upgrade", NEW]
RESCHEDULE = block(
    "reschedule", "attempts = 1", 'interval = "1h"', 'delay = "5s"', 'delay_function = "constant"'
)
SWEEP = job("sweep", kind="batch", top=block("parameterized"), group=RESCHEDULE)


def lists_the_unread_node(operator: Operator) -> None:
    report = operator.report(*WHAT_IF, "--strict")
    gaps = [what for gap in report.body["not_checked"] for what in gap["what"]]
    expect(gaps == ["the config of node worker-1"], f"not checked: {gaps}")
    report.expect_code(3)


def play(cluster: Cluster) -> Iterator[Stage]:
    server, worker, consul = guarded_mesh(cluster)
    give_nomad_token(worker, consul.token("nomad-client", NOMAD_CLIENT_RULES))
    worker.start_nomad()
    server.write("/etc/nomad.d/schedulers.hcl", block("server", "num_schedulers = 300"))
    server.start_nomad()
    wait_takes_nodes(server)
    server.wait_nodes(1)
    server.submit("dashboard", connect_job("dashboard"))
    server.submit("edge", job("edge", group='max_client_disconnect = "90m"'))
    server.submit("sweep", SWEEP.replace('"batch"', '"sysbatch"'))
    consul.secrets.append(wait_sidecar_token(worker, current_alloc(server, "dashboard")))
    current_alloc(server, "edge")
    yield Claim(server, names_every_fault, secrets=consul.secrets)
    yield Blind(server, args=["what-if", "upgrade", "9.0.0"], mentions=["9.0.0"])
    yield Broken(server, args=["what-if", "upgrade", "1.8.4"], rule="upgrade-path")

    admin = Operator(server, env={"CONSUL_HTTP_TOKEN": consul.management})
    blanks = {"<JWKS_URL>": f"{server.nomad.url}/.well-known/jwks.json"}
    follow(admin, *FOLLOWS[:1], *FOLLOWS[2:], args=WHAT_IF, blanks=blanks, check=False)
    follow(admin, FOLLOWS[1], args=WHAT_IF)
    yield Healthy(server, args=WHAT_IF)

    worker.shut_out(server)
    yield Claim(server, lists_the_unread_node)
    worker.run("iptables", "-F", "INPUT")

    for host in (server, worker):
        install(host, NEW)
        host.start_nomad()
        wait_takes_nodes(server)
    wait("the worker is upgraded", lambda: NEW in node(server, worker.name)["Attributes"].values())
    for name in ("dashboard", "edge", "sweep"):
        server.run("nomad", "job", "run", "-detach", f"/etc/jobs/{name}.nomad.hcl")
    assert server.nomad.get("/v1/job/edge")["TaskGroups"][0]["Disconnect"]["LostAfter"] == 54e11
    wait_sidecar_token(worker, replace_alloc(server, "dashboard"))
    wait_all_well(server)
    yield Healthy(server, args=WHAT_IF, rule="upgrade-path", mentions=["already"])


def names_every_fault(operator: Operator) -> None:
    report = operator.report(*WHAT_IF)
    found = sorted(finding["rule"] for finding in report.problems)
    expect(found == FOLLOWS, f"reported: {found}")
    report.expect_code(1)
