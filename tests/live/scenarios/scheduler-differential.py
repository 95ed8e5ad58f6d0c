"""For seeded jobs on varied nodes, `nclu lint` and the real scheduler agree on what can be placed.

DIFFERENTIAL_JOBS and DIFFERENTIAL_SEED choose the run. The operator's host keeps each job in
/etc/jobs, and the scheduler's reasons for not placing it in /etc/plans.
"""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from random import Random

from harness.api import wait
from harness.report import expect, rules, with_effects
from harness.stages import Claim
from kit.agents import add_server, nomad_version
from kit.probes import wait_at_rest
from kit.simulated.node import Node
from kit.simulated.server import PATIENT_SERVER, on_each_node, start_allocs
from kit.simulated.varied_jobs import pinned_job, varied_job
from kit.simulated.varied_nodes import varied_node

JOBS = int(os.environ.get("DIFFERENTIAL_JOBS", "1000"))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", "1"))
NODES = 32
LOAD_PER_NODE = 3
MOST = 60  # allocations of one job
UPDATES = 0.05  # the share of jobs that are new versions of a running one


def failures(server, job):
    """The scheduler's reasons for not placing all of the job. Empty if the whole job fits."""
    plan = server.nomad.put(f"/v1/job/{job['ID']}/plan", {"Job": job})
    return plan["FailedTGAllocs"] or {}


def job_at_its_limit(server, random, name):
    """Most jobs ask for just as many allocations as fit or one more, so that every node counts."""
    while True:
        job = varied_job(random, name)
        group = job["TaskGroups"][0]
        group["Count"] = MOST
        failed = failures(server, job).get(group["Name"])
        room = MOST - (failed["CoalescedFailures"] + 1 if failed else 0)
        if room or random.random() < 0.15:  # jobs that fit nowhere would be the great majority
            group["Count"] = max(1, random.choice([1, room, room, room + 1, room + 1]))
            return job


def start_nodes(server, random):
    """Registers the nodes, takes three out of service, and returns the others."""
    version = ".".join(map(str, nomad_version(server)))
    nodes = [varied_node(random, number, version) for number in range(NODES)]
    on_each_node(server, nodes, Node.register)
    on_each_node(server, nodes[-1:], lambda node, rpc: node.report_status(rpc, "down"))
    for node in nodes[-3:-1]:
        server.run("nomad", "node", "eligibility", "-disable", node.id)
    return nodes[:-3]


def add_load(server, random, nodes):
    """Runs jobs on the nodes, and returns the name and node of each."""
    running = []
    for number in range(LOAD_PER_NODE):
        for node in nodes:
            job = pinned_job(random, f"load-{node.number}-{number}", node)
            if not failures(server, job):
                server.nomad.put("/v1/jobs", {"Job": job})
                running.append((job["ID"], node))
        wait("the load is placed", lambda: len(server.nomad.get("/v1/allocations")) == len(running))
    start_allocs(server, nodes)
    wait_at_rest(server)
    return running


def play(cluster):
    random = Random(SEED)
    server = add_server(cluster, nomad=PATIENT_SERVER)
    running = add_load(server, random, start_nodes(server, random))

    blocked = {}
    for number in range(JOBS):
        name = f"job-{number:04}"
        if random.random() < UPDATES:
            job = pinned_job(random, *random.choice(running))
        else:
            job = job_at_its_limit(server, random, name)
        blocked[name] = failures(server, job)
        server.write(f"/etc/jobs/{name}.json", json.dumps({"Job": job}, indent=2))
        server.write(f"/etc/plans/{name}.json", json.dumps(blocked[name], indent=2))
    unplaceable = sum(map(bool, blocked.values()))
    print(f"the scheduler places {JOBS - unplaceable} of {JOBS} jobs")
    assert JOBS / 3 <= unplaceable <= JOBS * 2 / 3

    def agrees(operator):
        def said_blocked(name):
            findings = operator.report("lint", f"/etc/jobs/{name}.json").body["findings"]
            return "job-blocked" in rules(with_effects(findings))

        with ThreadPoolExecutor(4) as pool:
            said = dict(zip(blocked, pool.map(said_blocked, blocked), strict=True))
        wrong = [name for name in blocked if said[name] != bool(blocked[name])]
        missed = [name for name in wrong if blocked[name]]
        alarms = [name for name in wrong if not blocked[name]]
        expect(not wrong, f"{len(wrong)} of {JOBS} differ; missed: {missed}; false: {alarms}")

    yield Claim(server, agrees)
