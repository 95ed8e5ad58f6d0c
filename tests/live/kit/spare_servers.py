"""Probes that stop a Nomad server. They start servers of their own, beside the site's agent."""

import time

from harness.api import Api, wait
from harness.host import NOMAD_BASE_FILE, Host
from kit.hcl import block
from kit.upgrades import Site

NEW_CERTIFICATE = "openssl req -x509 -nodes -subj /CN=spare -keyout /run/key -out /run/cert"
TLS_WITHOUT_CA = block(
    "tls", "rpc = true", 'ca_file = "/run/gone"', 'cert_file = "/run/cert"', 'key_file = "/run/key"'
)


class SpareServer:
    """A server that waits for two others, so it never elects a leader."""

    def __init__(self, site: Site, number: int) -> None:
        self.host: Host = site.host
        self.name, port = f"spare-{number}", 4646 + 1000 * number
        self.api = Api(f"http://{self.host.ip}:{port}")
        self.gossip = f"{self.host.ip}:{port + 2}"
        self.file = f"/run/{self.name}.hcl"
        self.config = "\n".join(
            [
                f'name = "{self.name}"\ndata_dir = "/run/{self.name}-{site.release}"',
                f'bind_addr = "{self.host.ip}"\nleave_on_terminate = true',
                block("ports", f"http = {port}\nrpc = {port + 1}\nserf = {port + 2}"),
                block("server", "enabled = true", "bootstrap_expect = 3"),
                block("consul", "auto_advertise = false", "server_auto_join = false"),
            ]
        )
        self.host.write(self.file, self.config)
        self.start()

    def start(self) -> None:
        files = [f"-config={NOMAD_BASE_FILE}", f"-config={self.file}"]
        self.host.start(self.name, "nomad", "agent", *files)
        wait(f"{self.name} answers", self.members)

    def process(self) -> str:
        """The ID of its process, or nothing."""
        found = self.host.run("pgrep", "-f", f"^nomad agent .*{self.file}", check=False)
        return found.stdout.strip()

    def members(self) -> int:
        return len(self.api.get("/v1/agent/members")["Members"])


def rejoins_after_leaving(site: Site, _: str) -> bool:
    stays, leaves = SpareServer(site, 1), SpareServer(site, 2)
    leaves.api.put(f"/v1/agent/join?address={stays.gossip}")
    wait("the servers have met", lambda: leaves.members() == 2)
    site.host.run("kill", "-TERM", leaves.process())
    wait("the server has left", lambda: not leaves.process())
    leaves.start()
    time.sleep(5)  # nothing marks the moment when it has not tried to join
    has_rejoined = leaves.members() == 2
    for server in (stays, leaves):
        site.host.stop(server.name)
    return has_rejoined


def survives_failed_reload(site: Site, _: str) -> bool:
    """The file is well formed. Only the server finds that the CA file is missing."""
    host, server = site.host, SpareServer(site, 1)
    seen = len(host.output(server.name))
    host.run("sh", "-c", NEW_CERTIFICATE)
    host.write(server.file, server.config + TLS_WITHOUT_CA)
    host.run("kill", "-HUP", server.process())
    wait(
        "the reload has failed",
        lambda: "server config failed" in host.output(server.name)[seen:],
        20,
    )
    time.sleep(8)  # an agent that exits first gets 5 s to leave
    has_survived = bool(server.process())
    host.stop(server.name)
    return has_survived
