"""Nomad exits at its start, and only its `log_file` has the reason."""

import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Blind, Broken, Claim, Healthy
from kit.agents import NOMAD_SERVER, nomad_client
from kit.hcl import block
from kit.joining import OURS, issue_certificates, nomad_tls, restart, stops_at
from kit.probes import wait_at_rest

FOLLOWS = ["agent-not-running", "agent-start-failed", "config-invalid"]
# Only the packages' directory can be found when no process names the agent's files.
LOGGING_SERVER = 'data_dir = "/run/nomad"\nlog_file = "/run/nomad.log"\n' + NOMAD_SERVER


def wait_exited(host, program):
    wait(f"{program} has exited", lambda: not host.is_running(program))


def play(cluster):
    host = cluster.host("node-1")
    issue_certificates(host)
    nomad = LOGGING_SERVER + nomad_client(host)
    mixed = nomad_tls("global-server").replace("global-server-nomad-key", "west-server-nomad-key")
    restart(host, "nomad", nomad + mixed, "error starting agent")
    wait_exited(host, "nomad")
    mentions = ["tls.key_file", f"{OURS}/west-server-nomad-key.pem", "/run/nomad.log"]
    yield Broken(host, rule="agent-start-failed", mentions=mentions)
    yield Blind(host, root=False, mentions=["an agent's log", "root"])
    yield Blind(host, ["doctor", "--logs", "never"], mentions=["--logs never"])

    time.sleep(6)  # a start within a few seconds would count as a part of the failed one
    follow(host, blanks={"<KEY_FILE>": f"{OURS}/global-server-nomad-key.pem"})
    host.wait_nodes(1)
    host.stop("nomad")
    yield Broken(host, rule="agent-not-running", mentions=["/etc/nomad.d"])
    yield Claim(host, stops_at("running", host.name, "[agent-not-running]", code=1))
    follow(host, args=["why", host.name])
    host.wait_nodes(1)

    no_interface = block("client", 'network_interface = "ens5"')
    host.write("/etc/nomad.d/site.hcl", no_interface)
    restart(host, "nomad", nomad, "invalid interface name")
    yield Broken(host, rule="config-invalid", mentions=["ens5", "site.hcl:2"])
    follow(host, blanks={"<INTERFACE>": "eth0"})
    host.wait_nodes(1)

    host.stop("nomad")
    host.write("/run/nomad/client/state.db", "garbage" * 5000)
    restart(host, "nomad", nomad, "error starting agent")
    wait_exited(host, "nomad")
    yield Broken(host, rule="agent-start-failed", mentions=["client/state.db is damaged"])
    follow(host)
    wait_at_rest(host)
    yield Healthy(host)
