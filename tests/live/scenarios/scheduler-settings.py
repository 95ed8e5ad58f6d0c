"""Settings keep the scheduler from its work, and a periodic run that never ends blocks the next."""

import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import SLEEP, job, shell
from kit.probes import current_alloc, wait_running

FOLLOWS = ["evaluation-stuck", "periodic-blocked", "scheduler-config-ignored", "scheduling-paused"]
ONLY_BATCH = block("server", 'enabled_schedulers = ["batch"]')
EVERY_SECOND = block("periodic", 'cron = "* * * * * * *"', "prohibit_overlap = true")
HANGS_ONCE = shell(f"test -e /run/has-hung && exit; touch /run/has-hung; {SLEEP}")
AT_ONCE = ["doctor", "--settle", "2s"]


def no_scheduler(host):
    host.submit("roomy", job("roomy", resources="memory = 32\nmemory_max = 256"))
    time.sleep(3)
    yield Broken(host, args=AT_ONCE, rule="evaluation-stuck", mentions=["enabled_schedulers"])
    follow(host, args=AT_ONCE)
    wait_running(host, "roomy")


def ignored_memory_max(host):
    yield Healthy(host, rule="scheduler-config-ignored", mentions=["roomy", "memory_max"])
    follow(host, "scheduler-config-ignored")
    alloc = host.nomad.get(f"/v1/allocation/{current_alloc(host, 'roomy')['ID']}")
    assert alloc["AllocatedResources"]["Tasks"]["main"]["Memory"]["MemoryMaxMB"] == 256


def paused(host):
    host.run("nomad", "operator", "scheduler", "set-config", "-pause-eval-broker=true")
    yield Broken(host, rule="scheduling-paused", mentions=["-pause-eval-broker=false"])
    follow(host)


def endless_run(host):
    def runs():
        return host.nomad.get("/v1/jobs?prefix=ticker/")

    host.submit("ticker", job("ticker", kind="batch", top=EVERY_SECOND, task=HANGS_ONCE))
    wait("a run hangs", host.path("/run/has-hung").exists)
    time.sleep(11)  # until Nomad has skipped ten launches
    yield Broken(host, args=AT_ONCE, rule="periodic-blocked", mentions=["ticker/periodic-"])
    follow(host, args=AT_ONCE)
    wait("the job launches again", lambda: len(runs()) > 2)


def play(cluster):
    host = single(cluster, nomad=ONLY_BATCH)
    yield from no_scheduler(host)
    yield from ignored_memory_max(host)
    yield from paused(host)
    yield from endless_run(host)
    yield Healthy(host)
