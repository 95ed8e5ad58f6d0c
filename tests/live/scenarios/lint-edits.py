"""The edits that `lint` gives make a job file that Nomad runs.

Then a JSON job, and a job that needs variables, are fixed and run again by the steps of `doctor`.
"""

import json

from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import IDLE, job, port
from kit.probes import wait_blocked, wait_running

FOLLOWS = [
    "job-invalid",
    "job-key-unknown",
    "job-key-ignored",
    "job-network-mode-unknown",
    "job-driver-unknown",
    "job-signal-unknown",
    "job-port-undefined",
    "datacenter-empty",
]
PORTS = block("env", 'A = "${NOMAD_PORT_htp}"', 'B = "${NOMAD_PORT_admin}"')
MISTAKES = {
    "key": {"group": "cuont = 1"},
    "value": {"group": block("restart", 'mode = "fial"')},
    "unknown": {"group": block("teleport", "fast = true")},
    "ignored": {"group": 'max_client_disconnect = "90m"'},
    "mode": {"group": block("network", 'mode = "hots"')},
    "driver": {"task": IDLE.replace("raw_exec", "raw-exec")},
    "signal": {"task": IDLE + 'kill_signal = "SIGTREM"'},
    "ports": {"group": port("http"), "task": IDLE + PORTS},
}
VARIABLES = 'variable "owner" {}\nvariable "tag" {}\n'
META = block("meta", "owner = var.owner", "tag = var.tag")


def play(cluster):
    host = single(cluster)
    for name, mistake in MISTAKES.items():
        file = f"/etc/drafts/{name}.nomad.hcl"
        host.write(file, job(name, **mistake))
        follow(host, args=["lint", "--offline", file])
        host.run("nomad", "job", "run", "-detach", file)
    for name in MISTAKES:
        wait_running(host, name)
    group = host.nomad.get("/v1/job/ignored")["TaskGroups"][0]
    assert group["Disconnect"]["LostAfter"] == 90 * 60 * 10**9

    host.write("/etc/prod.hcl", 'owner = "ops"\n')
    host.write("/etc/jobs/api.nomad.hcl", VARIABLES + job("api", datacenters=["dc-1"], top=META))
    variables = ["--var-file=/etc/prod.hcl", "--var=tag=7"]
    host.run("nomad", "job", "run", "-detach", *variables, "/etc/jobs/api.nomad.hcl")
    host.write("/etc/drafts/web.nomad.hcl", job("web", datacenters=["dc-1"]))
    web = json.loads(host.run("nomad", "job", "run", "-output", "/etc/drafts/web.nomad.hcl").stdout)
    host.write("/etc/jobs/web.json", json.dumps(web, indent=2))
    host.run("nomad", "job", "run", "-detach", "-json", "/etc/jobs/web.json")
    wait_blocked(host, "api")
    wait_blocked(host, "web")
    yield Broken(host, rule="datacenter-empty", mentions=["api", "web"])

    follow(host, args=["doctor", *variables], blanks={"<TAG>": "7"})
    wait_running(host, "api")
    wait_running(host, "web")
    assert host.nomad.get("/v1/job/api")["Meta"] == {"owner": "ops", "tag": "7"}
    yield Healthy(host)
