"""`lint` reports the faulty line of a job, with the rule that `doctor` reports once the job runs.

The same file with that one word fixed gets no warning, and both commands give that edit.
"""

import re
from functools import partial

from harness.follow import follow
from harness.report import expect
from harness.stages import Broken, Claim, Fault, Healthy
from kit.agents import CONSUL_MESH, single
from kit.hcl import block
from kit.jobs import IDLE, addresses, bridge, constraint, job, listen, port, template
from kit.mesh import mesh_service, upstream
from kit.probes import wait_all_well, wait_blocked, wait_deployed
from kit.proxy import backend_job

FOLLOWS = [
    "constraint-unsatisfied",
    "host-network-missing",
    "template-range-empty",
    "upstream-not-in-mesh",
]
FILE = "/etc/jobs/draft.nomad.hcl"
SITE = block(
    "client",
    block("meta", 'storage = "nvme-ssd"'),
    block('host_network "private"', 'interface = "eth0"'),
)


def needs_storage(kind):
    return job("draft", group=constraint("meta.storage", kind))


def needs_network(name):
    return job("draft", group=port("data", f'host_network = "{name}"'))


def lists_service(name):
    return job("draft", task=IDLE + template(f"# backends\n{addresses(name)}"))


def calls_upstream(name):
    service = mesh_service("draft", "8080", sidecar=upstream(name, 9191))
    return job("draft", group=bridge() + service, task=listen("8080"))


# The rule, the job as a function of one word, the wrong and right word, and the job's outcome.
CASES = [
    ("constraint-unsatisfied", needs_storage, "nvme_ssd", "nvme-ssd", wait_blocked),
    ("host-network-missing", needs_network, "privat", "private", wait_blocked),
    ("template-range-empty", lists_service, "order-api", "orders-api", wait_deployed),
    ("upstream-not-in-mesh", calls_upstream, "payment-api", "payments-api", wait_deployed),
]


def points_at(rule, word, operator):
    report = operator.report("lint", FILE)
    Fault([rule], [word]).expect_in(report.problems)
    report.expect_code(1)
    lines = operator.host.path(FILE).read_text().splitlines()
    wanted = next(number for number, line in enumerate(lines, 1) if f'"{word}"' in line)
    annotations = operator.nclu("lint", FILE, "--format", "github").stdout
    found = re.findall(r"\bline=(\d+)", annotations)
    expect(str(wanted) in found, f"it points at lines {found}, not {wanted}")


def play(cluster):
    host = single(cluster, nomad=SITE, consul=CONSUL_MESH)
    host.submit("shop", backend_job())
    payments = bridge() + mesh_service("payments-api", "8080")
    host.submit("payments", job("payments", group=payments, task=listen("8080")))

    for rule, draft, wrong, right, wait_outcome in CASES:
        wait_all_well(host)
        host.write(FILE, draft(right))
        fixed = host.path(FILE).read_text()
        yield Healthy(host, ["lint", FILE])
        host.write(FILE, draft(wrong))
        yield Claim(host, partial(points_at, rule, wrong))
        follow(host, args=["lint", FILE])
        assert host.path(FILE).read_text() == fixed

        host.submit("draft", draft(wrong))
        wait_outcome(host, "draft")
        yield Broken(host, rule=rule, mentions=[wrong])
        follow(host)
        wait_deployed(host, "draft")
        host.run("nomad", "job", "stop", "-detach", "-purge", "draft")
