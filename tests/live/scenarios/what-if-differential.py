"""For seeded clusters, `nclu what-if` and the real scheduler agree on what finds a place.

Each cluster is one datacenter of simulated nodes. nclu is asked, and then the nodes are really
drained. Every fifth cluster loses its nodes instead. DIFFERENTIAL_CLUSTERS and DIFFERENTIAL_SEED
choose the run.
"""

import os
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from random import Random

from harness.api import Json, wait
from harness.report import expect
from harness.stages import Claim
from kit.agents import add_server, nomad_version
from kit.hcl import block
from kit.simulated.node import Node
from kit.simulated.server import PATIENT_SERVER, on_each_node, start_allocs
from kit.simulated.varied_jobs import pinned_job, varied_job
from kit.simulated.varied_nodes import varied_node

CLUSTERS = int(os.environ.get("DIFFERENTIAL_CLUSTERS", "125"))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", "1"))
AT_ONCE = 25  # clusters on the server at a time
JOBS = 7  # in each cluster
# Several schedulers would reject each other's plans, and then block a job that has room.
ONE_SCHEDULER = block("server", "num_schedulers = 1")
FITS, CANNOT, RIVALS = "fits in any order", "cannot fit", "cannot fit with the others"


@dataclass
class Site:
    name: str
    verb: str
    random: Random
    nodes: list[Node]
    counts: dict[str, int] = field(default_factory=dict)  # by the group's name in nclu's table
    leaving: list[Node] = field(default_factory=list)


def new_site(number, version):
    random, name = Random(f"{SEED}/{number}"), f"site-{number}"
    # A few models, so that most nodes have a twin.
    models = [varied_node(random, 0, version) for _ in range(random.choice([1, 2, 2, 3]))]
    nodes = []
    for at in range(number * 20, number * 20 + random.randint(4, 9)):
        model = random.choice(models)
        meta = {**model.meta, "serial": str(at), "rack": random.choice(["r1", "r2", "r3"])}
        nodes.append(replace(model, number=at, datacenter=name, meta=meta))
    return Site(name, "lose" if number % 5 == 4 else "drain", random, nodes)


def add_job(server, site, name):
    """Submits a job that fits, if one of a few tries does."""
    for _ in range(12):
        job = varied_job(site.random, name)
        if site.random.random() < 0.5:  # without constraints, so that groups share their nodes
            job = pinned_job(site.random, name, site.random.choice(site.nodes))
            job["Constraints"] = []
        job |= {"Datacenters": [site.name], "Type": "service"}
        group = job["TaskGroups"][0]
        group["Count"] = site.random.choice([1, 1, 2, 3, 4])
        group["Migrate"] = {"MaxParallel": site.random.choice([1, 2, 4])}
        if site.random.random() < 0.5:  # large enough to compete for memory
            share = site.random.choice(site.nodes).memory_mb * site.random.uniform(0.1, 0.5)
            group["Tasks"][0]["Resources"]["MemoryMB"] = int(share)
        if not server.nomad.put(f"/v1/job/{name}/plan", {"Job": job})["FailedTGAllocs"]:
            server.nomad.put("/v1/jobs", {"Job": job})
            for it in job["TaskGroups"]:
                site.counts[f"{name}/{it['Name']}"] = it.get("Count", 1)
            return


def evaluations(server, status):
    return server.nomad.get(f"/v1/evaluations?status={status}")


def blocked_jobs(server):
    return {it["JobID"] for it in evaluations(server, "blocked")}


def wait_scheduled(server):
    wait("every evaluation is done", lambda: not evaluations(server, "pending"))


def live_allocs(server) -> list[Json]:
    allocs = server.nomad.get("/v1/allocations?task_states=false")
    return [it for it in allocs if it["DesiredStatus"] == "run" and it["ClientStatus"] != "lost"]


def build(server, sites):
    nodes = [node for site in sites for node in site.nodes]
    on_each_node(server, nodes, Node.register)
    for number in range(JOBS):
        for site in sites:
            add_job(server, site, f"{site.name}-job-{number}")
        wait_scheduled(server)
    busy = {it["NodeID"] for it in live_allocs(server)}
    spares = [node for site in sites for node in choose_leaving(site, busy)]
    on_each_node(server, spares, Node.register)
    wait_scheduled(server)
    start_allocs(server, nodes + spares)

    def deploying():
        deployments = server.nomad.get("/v1/deployments")
        return {it["JobID"] for it in deployments if it["Status"] == "running"}

    wait("the jobs are deployed", lambda: deploying() <= blocked_jobs(server))
    placed = Counter(f"{it['JobID']}/{it['TaskGroup']}" for it in live_allocs(server))
    for site in sites:
        site.counts = {group: placed[group] for group in site.counts}


def choose_leaving(site, busy):
    """Returns the new nodes that some operators add first: two twins for each node that leaves."""
    choice = [node for node in site.nodes if node.id in busy] or site.nodes
    site.leaving = site.random.sample(choice, min(len(choice), site.random.choice([1, 1, 2, 3])))
    twins = site.leaving * 2 if site.random.random() < 0.4 else []
    spares = [
        replace(node, number=number, meta={**node.meta, "serial": str(number)})
        for number, node in enumerate(twins, site.nodes[-1].number + 1)
    ]
    site.nodes += spares
    return spares


def ask(operator, site):
    """nclu's answer for each group that has to move."""
    report = operator.report("what-if", site.verb, "--no-consul", *(it.name for it in site.leaving))
    expect(report.code in (0, 1), f"{site.name}: exit {report.code}: {report.body['not_checked']}")
    rows = report.body["tables"][0]["rows"]
    return {row["group"] + ("" if "/" in row["group"] else "/app"): row["answer"] for row in rows}


def take_out(server, sites):
    """Drains as far as the migrate blocks allow, and then lets the deadline pass."""
    drained = [node for site in sites if site.verb == "drain" for node in site.leaving]
    lost = [node for site in sites if site.verb == "lose" for node in site.leaving]
    gone = {node.id for node in drained + lost}
    staying = [node for site in sites for node in site.nodes if node.id not in gone]

    def drain(deadline):
        for node in drained:
            server.nomad.put(f"/v1/node/{node.id}/drain", {"DrainSpec": {"Deadline": deadline}})

    def waiting():
        return {it["JobID"] for it in live_allocs(server) if it["NodeID"] in gone}

    def has_stalled():
        start_allocs(server, staying)
        return waiting() <= blocked_jobs(server)

    on_each_node(server, lost, lambda node, rpc: node.report_status(rpc, "down"))
    drain(3600 * 10**9)
    wait("each job has moved or is blocked", has_stalled, 600)
    drain(-1)
    wait("the nodes are empty", lambda: not waiting())
    wait_scheduled(server)


def mistakes(site, answers, placed):
    short = {group for group, count in site.counts.items() if placed[group] < count}
    by_answer = defaultdict(set)
    for group in site.counts:
        by_answer[answers.get(group, FITS)].add(group)
    wrong = (by_answer[FITS] & short) | (by_answer[CANNOT] - short)
    wrong |= set() if by_answer[RIVALS] & short else by_answer[RIVALS]
    return [f"{group} ({site.verb}): {answers.get(group)}" for group in sorted(wrong)]


def summary(answers):
    if {CANNOT, RIVALS} & set(answers.values()):
        return CANNOT
    return FITS if set(answers.values()) <= {FITS} else "open"


def clear(server, sites):
    for job in server.nomad.get("/v1/jobs"):
        server.nomad.call("DELETE", f"/v1/job/{job['ID']}?purge=true")
    for node in (node for site in sites for node in site.nodes):
        server.nomad.put(f"/v1/node/{node.id}/purge")
    wait_scheduled(server)
    server.nomad.put("/v1/system/gc")


def play(cluster):
    server = add_server(cluster, nomad=PATIENT_SERVER + ONE_SCHEDULER)
    server.nomad.put("/v1/node/pool/render", {"Name": "render"})
    version = ".".join(map(str, nomad_version(server)))

    def agrees(operator):
        began, wrong = time.monotonic(), []
        said: Counter[str] = Counter()
        of_groups: Counter[str] = Counter()
        for first in range(0, CLUSTERS, AT_ONCE):
            sites = [new_site(n, version) for n in range(first, min(first + AT_ONCE, CLUSTERS))]
            build(server, sites)
            all_answers = [ask(operator, site) for site in sites]
            take_out(server, sites)
            placed = Counter(f"{it['JobID']}/{it['TaskGroup']}" for it in live_allocs(server))
            for site, answers in zip(sites, all_answers, strict=True):
                wrong += mistakes(site, answers, placed)
                said[summary(answers)] += 1
                of_groups.update(answers.values())
            expect(not wrong, f"wrong answers: {wrong}")
            clear(server, sites)
        seconds = (time.monotonic() - began) / CLUSTERS
        print(
            f"clusters: {dict(said)}; groups: {dict(of_groups)}; {seconds:.1f} s for each cluster"
        )
        if CLUSTERS >= 100:  # in a smaller run, the shares are left to chance
            expect(min(said[FITS], said[CANNOT]) >= CLUSTERS / 3, "one answer is too rare")
            expect(said["open"] <= CLUSTERS / 10, "too many are left open")

    yield Claim(server, agrees)
