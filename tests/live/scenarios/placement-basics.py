"""Jobs that no node can take: a datacenter typo, an absent driver, a meta typo, too much memory.

One node, one fault at a time. Each fault is fixed in the job file.
"""

from functools import partial

from harness.stages import Broken, Healthy
from kit import jobs
from kit.agents import single
from kit.hcl import block
from kit.jobs import constraint
from kit.probes import wait_blocked, wait_running

SITE = """
    datacenter = "eu-west-1"

    client {
      meta {
        storage = "nvme-ssd"
      }
    }
"""
CONTAINER = 'driver = "docker"\n' + block("config", 'image = "registry.invalid/resize:1"')
job = partial(jobs.job, datacenters=["eu-west-1"])


def play(cluster):
    host = single(cluster, nomad=SITE)

    host.submit("invoice-api", job("invoice-api", datacenters=["eu-west1"]))
    wait_blocked(host, "invoice-api", '"NodesEvaluated": 0')
    yield Broken(host, rule="datacenter-empty", mentions=["invoice-api", "eu-west1", "eu-west-1"])
    host.submit("invoice-api", job("invoice-api"))
    wait_running(host, "invoice-api")
    yield Healthy(host)

    host.submit("thumbnailer", job("thumbnailer", task=CONTAINER))
    wait_blocked(host, "thumbnailer", "missing drivers")
    yield Broken(host, rule="driver-unavailable", mentions=["thumbnailer", "docker"])
    host.submit("thumbnailer", job("thumbnailer"))
    wait_running(host, "thumbnailer")
    yield Healthy(host)

    host.submit("search-index", job("search-index", group=constraint("meta.storage", "nvme_ssd")))
    wait_blocked(host, "search-index", "${meta.storage} = nvme_ssd")
    yield Broken(
        host, rule="constraint-unsatisfied", mentions=["search-index", "nvme_ssd", "nvme-ssd"]
    )
    host.submit("search-index", job("search-index", group=constraint("meta.storage", "nvme-ssd")))
    wait_running(host, "search-index")
    yield Healthy(host)

    host.submit("report-builder", job("report-builder", resources="memory = 6000"))
    wait_blocked(host, "report-builder", '"DimensionExhausted": {"memory": 1}')
    yield Broken(host, rule="resources-exhausted", mentions=["report-builder", "memory", "6000"])
    host.submit("report-builder", job("report-builder", resources="memory = 600"))
    wait_running(host, "report-builder")
    yield Healthy(host)
