"""Proves that the cluster is as it was, so that the next fault is the only one."""

import time
from contextlib import suppress
from urllib.parse import quote

from sweep.cluster import Reference
from sweep.files import JOB_FILES
from sweep.oracle import PLACED_JOB, Oracle, remove_placement


def recover(reference: Reference, places: bool) -> list[str]:
    """What is still wrong after a time. Halfway, every job is started afresh."""
    if not places:
        remove_placement(reference)
    with suppress(OSError):
        _skip_delays(reference)
    if wrong := _wait(reference, Oracle(reference, places), 50):
        with suppress(OSError, RuntimeError):
            _start_afresh(reference)
        wrong = _wait(reference, Oracle(reference, places), 70)
    if places and not wrong:
        remove_placement(reference)
        time.sleep(3)
    with suppress(OSError):
        _drop_placed_services(reference)
    return wrong


def _drop_placed_services(reference: Reference) -> None:
    """A client that restarted during the fault may have lost the token that removes them."""
    for worker in reference.workers:
        for name, service in worker.consul.get("/v1/agent/services").items():
            if service["Service"] == PLACED_JOB:
                worker.consul.put(f"/v1/agent/service/deregister/{name}")


def _skip_delays(reference: Reference) -> None:
    for job in reference.nomad.get("/v1/jobs"):
        if job["Type"] == "service":
            force = {"JobID": job["ID"], "EvalOptions": {"ForceReschedule": True}}
            reference.nomad.put(f"/v1/job/{job['ID']}/evaluate", force)
        elif job["ParentID"] and job["Status"] != "dead":
            # A run that the fault has blocked may wait for minutes before it tries again.
            reference.nomad.call("DELETE", f"/v1/job/{quote(job['ID'], safe='')}?purge=true")


def _wait(reference: Reference, oracle: Oracle, seconds: float) -> list[str]:
    deadline = time.monotonic() + seconds
    while True:
        try:
            reference.tidy_catalog()
            wrong = _leftovers(reference) or oracle.failures()
        except OSError as error:
            wrong = [str(error)]
        if not wrong or time.monotonic() > deadline:
            return wrong
        time.sleep(2)


def _leftovers(reference: Reference) -> list[str]:
    nomad, consul = reference.nomad, reference.consul
    nodes = [(it["Status"], it["SchedulingEligibility"]) for it in nomad.get("/v1/nodes")]
    members = [it["Status"] for it in consul.get("/v1/agent/members")]
    jobs = [it["ID"] for it in nomad.get("/v1/jobs") if not it["ParentID"]]
    deployments = [nomad.get(f"/v1/job/{job}/deployment") for job in JOB_FILES]
    drivers = [it["Drivers"]["docker"]["Healthy"] for it in nomad.get("/v1/nodes")]
    allocs = [it for it in nomad.get("/v1/allocations") if it["JobID"] in JOB_FILES]
    running = [
        it for it in allocs if (it["DesiredStatus"], it["ClientStatus"]) == ("run", "running")
    ]
    tasks = [task["State"] for it in running for task in it["TaskStates"].values()]
    facts = {
        "nodes": nodes == [("ready", "eligible")] * len(reference.workers) and all(drivers),
        "members": members == [1] * len(reference.hosts),
        "checks": all(it["Status"] == "passing" for it in consul.get("/v1/health/state/any")),
        "jobs": set(jobs) - {PLACED_JOB} == set(JOB_FILES),
        "tasks": "pending" not in tasks,
        "deployments": all(it["Status"] == "successful" for it in deployments if it),
    }
    return [name for name, holds in facts.items() if not holds]


def _start_afresh(reference: Reference) -> None:
    for job in reference.nomad.get("/v1/jobs"):
        reference.nomad.call("DELETE", f"/v1/job/{job['ID']}?purge=true")
    time.sleep(5)
    for name, text in JOB_FILES.items():
        reference.submit(name, text)
