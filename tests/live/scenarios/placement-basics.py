"""Jobs that no node can take: a datacenter typo, a disabled driver, a meta typo, too much memory.

One node, one fault at a time. Docker runs, but the client's list of drivers leaves it out.
"""

from functools import partial

from harness.follow import follow
from harness.host import NOMAD_BASE, NOMAD_BASE_FILE
from harness.stages import Broken, Healthy
from kit import docker, jobs
from kit.agents import single
from kit.jobs import constraint
from kit.probes import wait_blocked, wait_running

FOLLOWS = [
    "datacenter-empty",
    "driver-unavailable",
    "constraint-unsatisfied",
    "resources-exhausted",
]
CONTAINERS = True
SITE = """
    datacenter = "eu-west-1"

    client {
      meta {
        storage = "nvme-ssd"
      }
    }
"""
job = partial(jobs.job, datacenters=["eu-west-1"])


def play(cluster):
    host = cluster.host("node-1")
    host.write(NOMAD_BASE_FILE, NOMAD_BASE)
    docker.start(host)
    single(cluster, nomad=SITE, host=host)

    host.submit("invoice-api", job("invoice-api", datacenters=["eu-west1"]))
    wait_blocked(host, "invoice-api", '"NodesEvaluated": 0')
    yield Broken(host, rule="datacenter-empty", mentions=["invoice-api", "eu-west1", "eu-west-1"])
    follow(host)
    wait_running(host, "invoice-api")
    yield Healthy(host)

    host.submit("thumbnailer", job("thumbnailer", task=docker.container(docker.IDLE)))
    wait_blocked(host, "thumbnailer", "missing drivers")
    yield Broken(host, rule="driver-unavailable", mentions=["thumbnailer", "docker"])
    follow(host)
    wait_running(host, "thumbnailer")
    yield Healthy(host)

    host.submit("search-index", job("search-index", group=constraint("meta.storage", "nvme_ssd")))
    wait_blocked(host, "search-index", "${meta.storage} = nvme_ssd")
    yield Broken(
        host, rule="constraint-unsatisfied", mentions=["search-index", "nvme_ssd", "nvme-ssd"]
    )
    follow(host)
    wait_running(host, "search-index")
    yield Healthy(host)

    host.submit("report-builder", job("report-builder", resources="memory = 6000"))
    wait_blocked(host, "report-builder", '"DimensionExhausted": {"memory": 1}')
    yield Broken(host, rule="resources-exhausted", mentions=["report-builder", "memory", "6000"])
    follow(host)
    wait_running(host, "report-builder")
    yield Healthy(host)
