"""An agent exits at its start, and only its `log_file` or the journal has the reason."""

import time

from harness.api import wait
from harness.stages import Blind, Broken, Healthy
from kit.agents import NOMAD_SERVER, consul_server, nomad_client, start_consul
from kit.joining import OURS, issue_certificates, nomad_tls, restart
from kit.probes import wait_all_well

JOURNALD = "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=no\n"
# Only the packages' directory can be found when no process names the agent's files.
LOGGING_SERVER = 'log_file = "/run/nomad.log"\n' + NOMAD_SERVER


def wait_exited(host, program):
    wait(f"{program} has exited", lambda: host.run("pgrep", "-x", program, check=False).returncode)


def start_journal(host):
    host.write("/etc/systemd/journald.conf", JOURNALD)
    host.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
    host.start("journald", "/lib/systemd/systemd-journald")
    wait("the journal listens", host.path("/run/systemd/journal/stdout").exists)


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
    restart(host, "nomad", nomad, "node registration complete")
    host.stop("nomad")
    yield Blind(host, mentions=["refused"])
    restart(host, "nomad", nomad, "node registration complete")

    start_journal(host)
    host.write("/etc/consul.d/consul.hcl", consul_server(host) + "ports { serf_lan = 4647 }\n")
    agent = ["consul", "agent", "-config-file=/etc/defaults/consul.hcl"]
    host.run("systemd-cat", "-t", "consul", *agent, "-config-dir=/etc/consul.d", check=False)
    wait("it is logged", lambda: "starting agent" in host.run("journalctl", "-t", "consul").stdout)
    yield Broken(host, rule="agent-start-failed", mentions=["the journal", "4647", "ports.serf_lan"])

    start_consul(host, consul_server(host))
    wait_all_well(host)
    yield Healthy(host)
