"""The scheduler holds work back: a network mode or a volume is missing, a canary has no room.

Each blocked job is purged after its stage.
"""

from harness.follow import follow
from harness.stages import Broken
from kit.agents import single
from kit.hcl import block
from kit.jobs import SLEEP, job, shell
from kit.probes import wait_at_rest, wait_blocked, wait_running

FOLLOWS = ["resources-exhausted"]
BY_HAND = "three jobs need a CNI network, a storage plugin and a Vault that do not exist here"
VAULT = block("vault", "enabled = true", 'address = "http://127.0.0.1:8200"')
IDENTITY = block("identity", 'name = "vault_default"', 'aud = ["vault.io"]', 'ttl = "1h"')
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
