"""A Nomad client does not register, for each fault of its identity and of its TLS in turn."""

from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import NOMAD_SERVER, wait_takes_nodes
from kit.joining import (
    OTHERS,
    OURS,
    issue_certificates,
    nomad_tls,
    nomad_worker,
    purge,
    restart,
    right_files,
    wait_ready,
)
from kit.probes import wait_at_rest

FOLLOWS = ["agent-identity-taken", "agent-region-mismatch", "agent-tls-refused"]
STATE = "/run/nomad/client"
TLS = nomad_tls("global-client")
FAILS = "error registering"


def start_server(server, tls="", fresh=False):
    restart(server, "nomad", NOMAD_SERVER + tls, "cluster leadership acquired", fresh)
    wait_takes_nodes(server)


def play(cluster):
    server, worker, laptop = (cluster.host(name) for name in ("server", "worker-1", "laptop"))
    issue_certificates(server, worker)
    laptop.env["NOMAD_ADDR"] = worker.nomad.url
    on_server = {"NOMAD_ADDR": server.nomad.url}

    def unregistered(*mentions, **options):
        return Broken(worker, rule="client-not-registered", mentions=mentions, **options)

    def join(certificate="global-client"):
        follow(worker, blanks=right_files("nomad", certificate))
        wait_ready(server, worker)

    def join_and_leave():
        join()
        purge(server, worker)

    start_server(server)
    nomad_worker(worker, server, 'region = "west"\nlog_json = true', "No path to region")
    yield unregistered("agent-region-mismatch", "west", "global", "nomad.hcl:")
    yield unregistered("agent-region-mismatch", env=on_server)
    yield Broken(laptop, rule="client-not-registered", mentions=[worker.ip, "west", "global"])
    join_and_leave()

    start_server(server, nomad_tls("global-server"))
    nomad_worker(worker, server, "", FAILS)
    yield unregistered("agent-tls-refused", "tls.rpc")
    join_and_leave()
    nomad_worker(worker, server, nomad_tls("global-client", ca=OTHERS), FAILS)
    yield unregistered("agent-tls-refused", "tls.ca_file", f"{OTHERS}/nomad-agent-ca.pem")
    yield Broken(laptop, rule="client-not-registered", mentions=[f"run nclu on {worker.ip}"])
    join_and_leave()
    nomad_worker(worker, server, nomad_tls("global-client", issuer=OTHERS), FAILS)
    yield unregistered("agent-tls-refused", f"{OTHERS}/global-client-nomad.pem", OURS)
    join_and_leave()
    nomad_worker(worker, server, nomad_tls("west-client"), FAILS)
    yield unregistered("agent-tls-refused", "client.west.nomad", "client.global.nomad")
    join_and_leave()
    start_server(server, nomad_tls("west-server"))
    nomad_worker(worker, server, TLS, "is valid for")
    yield unregistered("agent-tls-refused", "server.west.nomad", "server.global.nomad")
    join("global-server")
    wait_at_rest(worker)
    yield Healthy(worker)
    yield Healthy(laptop)

    # The client keeps its ID, and loses the secret that goes with the ID.
    worker.stop("nomad")
    secret = worker.path(f"{STATE}/secret-id").read_text()
    worker.run("rm", f"{STATE}/secret-id", f"{STATE}/state.db")
    nomad_worker(worker, server, TLS, FAILS)
    yield unregistered("agent-identity-taken", f"{STATE}/client-id", secrets=[secret])
    join()
    wait_at_rest(worker)

    # New servers refuse the identity that the old servers signed. The client gets over that.
    worker.stop("nomad")
    start_server(server, nomad_tls("global-server"), fresh=True)
    nomad_worker(worker, server, TLS)
    wait_at_rest(worker)
    yield Healthy(worker)
