"""A later file's plugin config replaces all of an earlier file's, which turns raw_exec off.

The later file is only meant to add one setting. Most blocks merge key by key, but a plugin's config
does not.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, nomad_client
from kit.hcl import block
from kit.jobs import job
from kit.probes import wait_blocked, wait_running

FOLLOWS = ["config-block-overridden"]
ENABLED = "enabled = true"
HIDE_SECRETS = 'denied_envvars = ["BACKUP_PASSWORD"]'


def raw_exec(*settings):
    return block('plugin "raw_exec"', block("config", *settings))


def play(cluster):
    host = cluster.host("node-1")
    host.write("/etc/nomad.d/nomad.hcl", NOMAD_SERVER + nomad_client(host))
    host.write("/etc/nomad.d/drivers.hcl", raw_exec(ENABLED))
    host.write("/etc/nomad.d/hardening.hcl", raw_exec(HIDE_SECRETS))
    host.start_nomad()
    host.wait_nodes(1)

    host.submit("backup-agent", job("backup-agent"))
    wait(
        "raw_exec is off",
        lambda: not host.nomad.get("/v1/nodes")[0]["Drivers"]["raw_exec"]["Detected"],
    )
    wait_blocked(host, "backup-agent", "missing drivers")
    yield Broken(
        host, rule="config-block-overridden", mentions=["hardening.hcl", "raw_exec", "enabled"]
    )

    follow(host)
    assert HIDE_SECRETS in host.path("/etc/nomad.d/hardening.hcl").read_text()
    wait_running(host, "backup-agent")
    yield Healthy(host)
