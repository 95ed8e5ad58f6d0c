"""The scheduler holds work back: it is paused, a run never ends, a canary has no room, and so on.

Each blocked job is purged after its stage.
"""

import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import SLEEP, job, shell
from kit.probes import wait_at_rest, wait_blocked, wait_running

FOLLOWS = ["resources-exhausted", "scheduling-paused"]
BY_HAND = "three jobs need a CNI network, a storage plugin and a Vault that do not exist here"
VAULT = block("vault", "enabled = true", 'address = "http://127.0.0.1:8200"')
IDENTITY = block("identity", 'name = "vault_default"', 'aud = ["vault.io"]', 'ttl = "1h"')
EVERY_SECOND = block("periodic", 'cron = "* * * * * * *"', "prohibit_overlap = true")
CSI_VOLUME = block(
    'volume "data"',
    'type = "csi"',
    'source = "archive"',
    'access_mode = "single-node-writer"',
    'attachment_mode = "file-system"',
)


def purge(host, name):
    for found in host.nomad.get(f"/v1/jobs?prefix={name}"):
        host.run("nomad", "job", "stop", "-detach", "-purge", "-yes", found["ID"])
    wait_at_rest(host)


def blocked(host, name, rule, mentions, **settings):
    host.submit(name, job(name, **settings))
    wait_blocked(host, name)
    yield Broken(host, rule=rule, mentions=[name, *mentions])
    purge(host, name)


def play(cluster):
    host = single(cluster, nomad=VAULT)
    overlay = block("network", 'mode = "cni/overlay"')
    yield from blocked(host, "mesh", "network-mode-missing", ["overlay"], group=overlay)
    yield from blocked(host, "files", "csi-volume-not-found", ["archive"], group=CSI_VOLUME)
    secret_reader = shell(SLEEP) + block("vault") + IDENTITY
    yield from blocked(host, "safe", "vault-not-detected", ["127.0.0.1:8200"], task=secret_reader)

    large = {"resources": "memory = 3000", "update": "canary = 1"}
    host.submit("cache", job("cache", **large))
    wait_running(host, "cache")
    newer = shell(f"true; {SLEEP}")
    host.submit("cache", job("cache", task=newer, **large))
    wait_blocked(host, "cache")
    yield Broken(host, rule="resources-exhausted", mentions=["cache", "canary"])
    follow(host)
    wait_running(host, "cache")
    purge(host, "cache")

    host.run("nomad", "operator", "scheduler", "set-config", "-pause-eval-broker=true")
    yield Broken(host, rule="scheduling-paused", mentions=["-pause-eval-broker=false"])
    follow(host)

    host.submit("roomy", job("roomy", resources="memory = 32\nmemory_max = 256"))
    wait_running(host, "roomy")
    yield Healthy(host, rule="scheduler-config-ignored", mentions=["roomy", "memory_max"])

    host.submit("ticker", job("ticker", kind="batch", top=EVERY_SECOND))
    wait("a run has begun", lambda: len(host.nomad.get("/v1/jobs?prefix=ticker")) == 2)
    wait("the run is placed", lambda: host.allocs(host.nomad.get("/v1/jobs")[-1]["ID"]))
    time.sleep(2)  # until Nomad has skipped a launch
    yield Broken(host, rule="periodic-blocked", mentions=["ticker/periodic-"])
