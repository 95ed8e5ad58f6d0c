"""Two clients start from copies of one data directory. Then the servers refuse a new client."""

import shutil
import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken
from kit.agents import NOMAD_SERVER, add_server, add_worker, nomad_client, start_nomad
from kit.hcl import block

FOLLOWS = ["agent-identity-differs", "client-not-registered"]
STATE = "/run/nomad/client"
STRICT = block("server", block("client_introduction", 'enforcement = "strict"'))


def play(cluster):
    server = add_server(cluster)
    first = add_worker(cluster)
    time.sleep(15)  # a new client registers once more, when its fingerprint is complete
    clone = cluster.host("worker-2")
    clone.path(STATE).mkdir(parents=True)
    for name in ("client-id", "secret-id", "state.db"):
        shutil.copy(first.path(f"{STATE}/{name}"), clone.path(STATE))
    start_nomad(clone, nomad_client(server))
    wait("the clone has the node", lambda: server.nomad.get("/v1/nodes")[0]["Name"] == clone.name)
    secrets = [first.path(f"{STATE}/secret-id").read_text().strip()]
    mentions = [clone.name, "client-id"]
    yield Broken(first, rule="agent-identity-differs", mentions=mentions, secrets=secrets)
    first.env["NOMAD_ADDR"] = server.nomad.url
    yield Broken(first, rule="agent-identity-differs", mentions=mentions, secrets=secrets)
    follow(first, blanks={"<DATA_DIR>": "/run/nomad"})
    server.wait_nodes(2)

    start_nomad(server, NOMAD_SERVER, STRICT)
    wait("Nomad has a leader", lambda: server.nomad.get("/v1/status/leader"))
    newcomer = cluster.host("newcomer")
    start_nomad(newcomer, nomad_client(server))
    wait("its agent runs", lambda: newcomer.nomad.get("/v1/agent/self"))
    yield Broken(newcomer, rule="client-not-registered", mentions=["client_introduction"])
    assert len(server.nomad.get("/v1/nodes")) == 2
    follow(newcomer)
    server.wait_nodes(3)
