"""The scheduler holds work back: a network mode or a volume is missing, a canary has no room.

A raw_exec task cannot mount a volume, so the job that needs one is purged once it is placed.
"""

import json

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken
from kit import csi, vault
from kit.agents import single
from kit.hcl import block
from kit.jobs import SLEEP, job, shell
from kit.probes import wait_at_rest, wait_blocked, wait_running

CONDA = vault.CONDA
FOLLOWS = [
    "csi-volume-not-found",
    "network-mode-missing",
    "resources-exhausted",
    "vault-not-detected",
]
SETTINGS = block("vault", "enabled = true", 'address = "http://127.0.0.1:8201"') + block(
    "client", 'cni_config_dir = "/etc/networks.d"'
)
OVERLAY = {
    "cniVersion": "0.4.0",
    "name": "overlay",
    "plugins": [{"type": "ptp", "ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}}],
}
IDENTITY = block("identity", 'name = "vault_default"', 'aud = ["vault.io"]', 'ttl = "1h"')
CSI_VOLUME = block(
    'volume "data"',
    'type = "csi"',
    'source = "archive"',
    'access_mode = "single-node-writer"',
    'attachment_mode = "file-system"',
)


def blocked(host, name, rule, mentions, **settings):
    host.submit(name, job(name, **settings))
    wait_blocked(host, name)
    return Broken(host, rule=rule, mentions=[name, *mentions])


def play(cluster):
    host = single(cluster, nomad=SETTINGS)
    overlay = block("network", 'mode = "cni/overlay"')
    yield blocked(host, "mesh", "network-mode-missing", ["overlay"], group=overlay)
    host.write("/run/overlay.json", json.dumps(OVERLAY))
    follow(host, blanks={"<CNI_FILE>": "/run/overlay.json"})
    wait_running(host, "mesh")

    secret_reader = shell(SLEEP) + block("vault") + IDENTITY
    vault.Vault(host).trust(host)
    yield blocked(host, "safe", "vault-not-detected", ["127.0.0.1:8201"], task=secret_reader)
    follow(host, blanks={"<VAULT_ADDR>": "http://127.0.0.1:8200"})
    wait_running(host, "safe")

    host.submit("disks", csi.plugin_job("disks", "monolith", "disks"))
    csi.wait_counts(host, "disks", controllers="1/1", nodes="1/1")
    yield blocked(host, "files", "csi-volume-not-found", ["archive"], group=CSI_VOLUME)
    host.write("/run/archive.hcl", csi.volume("archive", "disks"))
    follow(host, blanks={"<VOLUME_FILE>": "/run/archive.hcl"}, check=False)
    wait("the job is placed", lambda: host.nomad.get("/v1/job/files/allocations"))
    host.run("nomad", "job", "stop", "-detach", "-purge", "files")
    wait_at_rest(host)

    large = {"resources": "memory = 3000", "update": "canary = 1"}
    host.submit("cache", job("cache", **large))
    wait_running(host, "cache")
    newer = shell(f"true; {SLEEP}")
    host.submit("cache", job("cache", task=newer, **large))
    wait_blocked(host, "cache")
    yield Broken(host, rule="resources-exhausted", mentions=["cache", "canary"])
    follow(host)
    wait_running(host, "cache")
