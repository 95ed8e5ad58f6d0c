"""Agents that do not join: their certificates, their gossip keys and what they log."""

import json
import shutil
from base64 import b64encode
from collections.abc import Callable

from harness.api import wait
from harness.host import Host
from harness.report import Operator, expect, unmentioned
from kit.agents import consul_client, nomad_client
from kit.hcl import block

KEY, OTHER_KEY = (b64encode(word.ljust(32, b".")).decode() for word in (b"in use", b"retired"))
OURS, OTHERS = "/etc/pki/ours", "/etc/pki/others"
ALIVE = 1  # the status of a Consul member
CERTIFICATES = """
    set -e; mkdir -p "$0"; cd "$0"
    for product in nomad consul; do
        $product tls ca create
        $product tls cert create -server
        $product tls cert create -client
    done
    nomad tls cert create -cli
    nomad tls cert create -client -region west
    nomad tls cert create -server -region west
    consul tls cert create -server -dc west
"""


def issue_certificates(first: Host, *others: Host) -> None:
    """Gives each host the same two sets of CAs and certificates, in OURS and OTHERS."""
    for folder in (OURS, OTHERS):
        first.run("sh", "-c", CERTIFICATES, folder)
        for host in others:
            shutil.copytree(first.path(folder), host.path(folder))


def nomad_tls(name: str, *settings: str, ca: str = OURS, issuer: str = OURS) -> str:
    """Mutual TLS for RPC. `name` is a certificate's, such as "global-client"."""
    files = _files(f"{ca}/nomad-agent-ca", f"{issuer}/{name}-nomad")
    return block("tls", "rpc = true", "verify_server_hostname = true", files, *settings)


def consul_tls(name: str, ca: str = OURS, issuer: str = OURS) -> str:
    """Mutual TLS for RPC. `name` is a certificate's, such as "dc1-client"."""
    checks = ("verify_incoming_rpc", "verify_outgoing", "verify_server_hostname")
    files = _files(f"{ca}/consul-agent-ca", f"{issuer}/{name}-consul-0")
    return files + "".join(f"{check} = true\n" for check in checks)


def _files(ca: str, own: str) -> str:
    return f'ca_file = "{ca}.pem"\ncert_file = "{own}.pem"\nkey_file = "{own}-key.pem"\n'


def encrypt(key: str) -> str:
    return f'encrypt = "{key}"\n'


def restart(host: Host, program: str, settings: str, until: str = "", fresh: bool = False) -> None:
    """Starts an agent with these settings, and waits until it logs `until`, in any case.

    A `fresh` agent starts with an empty data directory.
    """
    host.stop(program)
    if fresh:
        host.run("rm", "-rf", f"/run/{program}")
    before = len(host.output(program))
    host.write(f"/etc/{program}.d/{program}.hcl", settings)
    (host.start_nomad if program == "nomad" else host.start_consul)()
    wait_logged(host, program, until, before)


def wait_logged(host: Host, program: str, text: str, start: int = 0) -> None:
    def logged() -> bool:
        return text.lower() in host.output(program)[start:].lower()

    wait(f"{program} on {host.name} logs {text!r}", logged)


def consul_worker(
    host: Host, server: Host, site: str, until: str = "Synced node info", fresh: bool = False
) -> None:
    restart(host, "consul", consul_client(host, server) + site, until, fresh)


def nomad_worker(
    host: Host, server: Host, site: str, until: str = "node registration complete"
) -> None:
    restart(host, "nomad", nomad_client(server) + site, until)


def leave(host: Host, fresh: bool = True) -> None:
    """Takes a Consul client out of its cluster, so that the next fault meets a new agent."""
    host.run("consul", "leave")
    host.stop("consul")
    if fresh:
        host.run("rm", "-rf", "/run/consul")


def purge(server: Host, host: Host) -> None:
    """The same for a Nomad client."""
    host.stop("nomad")
    for stub in server.nomad.get("/v1/nodes"):
        if stub["Name"] == host.name:
            server.nomad.put(f"/v1/node/{stub['ID']}/purge")
    host.run("rm", "-rf", "/run/nomad")


def wait_ready(server: Host, host: Host) -> None:
    def ready() -> bool:
        nodes = server.nomad.get("/v1/nodes")
        return any((it["Name"], it["Status"]) == (host.name, "ready") for it in nodes)

    wait(f"{host.name} is ready", ready)


def right_files(program: str, name: str) -> dict[str, str]:
    """The blanks of a fix for TLS. `name` is a certificate's, such as "global-client"."""
    own = f"{OURS}/{name}-{program}" + ("-0" if program == "consul" else "")
    ca = f"{OURS}/{program}-agent-ca.pem"
    return {"<CA_FILE>": ca, "<CERT_FILE>": f"{own}.pem", "<KEY_FILE>": f"{own}-key.pem"}


def one_of_two_servers(program: str, host: Host, peer: Host, gossip: str = "") -> str:
    join = f'retry_join = {json.dumps([peer.ip])}\nretry_interval = "1s"\n'
    if program == "nomad":
        role = "enabled = true\nbootstrap_expect = 2\n"
        return block("server", role, gossip, block("server_join", join))
    addresses = f'bind_addr = "{host.ip}"\nclient_addr = "0.0.0.0"\n'
    return f"server = true\nbootstrap_expect = 2\n{addresses}{join}{gossip}"


def addresses_of(nomad: Host, consul: Host) -> dict[str, str]:
    """The variables of an operator who talks to these agents."""
    return {"NOMAD_ADDR": nomad.nomad.url, "CONSUL_HTTP_ADDR": consul.consul.url}


def wait_alive(server: Host, *hosts: Host) -> None:
    """Waits until the live members of Consul are these hosts, and all their checks pass."""

    def alive() -> bool:
        members = server.consul.get("/v1/agent/members")
        names = {member["Name"] for member in members if member["Status"] == ALIVE}
        checks = server.consul.get("/v1/health/state/any")
        passes = all(check["Status"] == "passing" for check in checks)
        return passes and names == {host.name for host in (server, *hosts)}

    wait("Consul's members are alive", alive)


def stops_at(
    step: str | None, name: str, *mentions: str, code: int | None = None
) -> Callable[[Operator], None]:
    """Claims that `nclu why NAME` ends at this step of a node or of a Consul agent."""

    def test(operator: Operator) -> None:
        report = operator.report("why", name)
        last = report.body["tables"][0]["rows"][-1]
        expect(report.body["node"]["failed_step"] == step, f"not stopped at {step}: {last}")
        expect(not unmentioned(last, mentions), f"no {mentions} in {last}")
        expect(last["step"] in operator.nclu("why", name).stdout, "the text has no such step")
        if code is not None:
            report.expect_code(code)

    return test
