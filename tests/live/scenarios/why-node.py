"""`nclu why NODE` stops at each of its steps in turn, from the last to the first."""

from harness.api import wait
from harness.report import expect
from harness.stages import Claim
from kit.agents import QUICK_HEARTBEATS, add_server, add_worker, node
from kit.hcl import block
from kit.jobs import IDLE, job, web_job
from kit.joining import stops_at
from kit.probes import passing, wait_at_rest, wait_running

BY_HAND = "it piles up faults to see where `why` stops, and mends none of them"
VAULT = block("vault", "enabled = true", block("default_identity", 'aud = ["vault.io"]'))
NO_RAW_EXEC = block('plugin "raw_exec"', block("config", "enabled = false"))


def every_offered_name_gets_an_answer(operator):
    def offers():
        return operator.run("env", "NCLU_COMPLETE=nclu why ", "nclu").stdout

    # On a busy machine, completion gives up before it has every name.
    lines = max((offers() for _ in range(10)), key=len).splitlines()
    names = [line.split("\t")[0] for line in lines]
    expect({"worker-1", "shop", "orders", "consul", "nomad", "part-0"} <= set(names), f"{names}")
    for name in names:
        expect(operator.report("why", name).body["tables"], f"no table for {name}")


def the_job_keeps_its_name(operator):
    ids = [
        operator.report("why", *it).body["tables"][0]["id"]
        for it in (["worker-1"], ["--node=worker-1"])
    ]
    expect(ids == ["job-life", "node-life"], f"{ids}")


def play(cluster):
    server = add_server(cluster, QUICK_HEARTBEATS + VAULT, consul="")
    worker, bare = add_worker(cluster, consul=""), add_worker(cluster, "bare-1")
    worker_id = node(server, worker.name)["ID"]
    server.submit("secrets", job("secrets", task=IDLE + block("vault")))
    yield Claim(server, stops_at("Consul and Vault", "worker-1", "secrets", "Vault"))
    server.run("nomad", "job", "stop", "-purge", "-detach", "secrets")

    server.submit("shop", web_job("shop", 'name = "orders"'))
    wait("the service passes", lambda: passing(server, "orders"))
    yield Claim(server, stops_at(None, worker_id[:6], "room for", code=0))
    yield Claim(server, stops_at("Consul and Vault", "bare-1", "shop", "Consul"))
    bare.stop("nomad")
    wait("bare-1 is down", lambda: node(server, bare.name)["Status"] == "down")

    server.submit(
        "parts", web_job("parts", 'name = "part-${NOMAD_ALLOC_INDEX}"', 'provider = "nomad"')
    )
    wait("the service is listed", lambda: server.nomad.get("/v1/service/part-0"))
    yield Claim(server, every_offered_name_gets_an_answer)

    server.submit("worker-1", job("worker-1", resources="memory = 4000"))
    wait_running(server, "worker-1")
    yield Claim(server, the_job_keeps_its_name)
    yield Claim(server, stops_at("room", worker_id, "memory"))
    server.run("nomad", "job", "stop", "-purge", "-detach", "worker-1")
    wait_at_rest(server)

    worker.stop("consul")
    wait("the service has no passing instance", lambda: not passing(server, "orders"))
    yield Claim(server, stops_at("Consul and Vault", "worker-1", "[consul-agent-down]", code=1))
    worker.start_consul()

    for name in ("shop", "parts"):
        server.run("nomad", "job", "stop", "-purge", name)
    wait("no task runs", lambda: not worker.run("pgrep", "-f", "http.server", check=False).stdout)
    worker.write("/etc/nomad.d/site.hcl", NO_RAW_EXEC)
    worker.start_nomad()
    wait("no driver works", lambda: not node(server, "worker-1")["Drivers"]["raw_exec"]["Healthy"])
    wait("the node is ready", lambda: node(server, "worker-1")["Status"] == "ready")
    yield Claim(server, stops_at("drivers", "worker-1", "no driver"))

    server.run("nomad", "node", "eligibility", "-disable", worker_id)
    yield Claim(server, stops_at("eligible", "worker-1", "[node-ineligible]"))

    yield Claim(server, stops_at("ready", "bare-1", "[node-down]"))
    to_server = {"NOMAD_ADDR": server.nomad.url}
    yield Claim(bare, stops_at("running", "bare-1", "no Nomad agent"), env=to_server)

    newcomer = cluster.host("newcomer-1")
    wrong_port = block("client", "enabled = true", f'servers = ["{server.ip}:4674"]')
    newcomer.write("/etc/nomad.d/nomad.hcl", wrong_port)
    newcomer.start_nomad()
    own_id = wait("it runs", lambda: newcomer.nomad.get("/v1/agent/self")["stats"]["client"])[
        "node_id"
    ]
    yield Claim(newcomer, stops_at("joined", "newcomer-1", "4674|registered"))
    yield Claim(newcomer, stops_at("joined", own_id[:6], "newcomer-1"), env=to_server)

    newcomer.stop("nomad")
    newcomer.write("/etc/nomad.d/site.hcl", 'datacentre = "dc1"\n')
    yield Claim(newcomer, stops_at("running", "newcomer-1", "cannot start", code=1))
