"""Docker runs, but the Nomad agent's user may not use its socket."""

from harness.api import wait
from harness.follow import follow
from harness.host import NOMAD_BASE_FILE
from harness.stages import Broken, Healthy
from kit import agents, docker
from kit.jobs import job
from kit.probes import wait_running

CONTAINERS = True
FOLLOWS = ["driver-unhealthy"]
USER, GROUP = "scheduler", "docker"


def start_agent(host):
    as_user = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--init-groups"]
    configs = [f"-config={NOMAD_BASE_FILE}", "-config=/etc/nomad.d"]
    host.start("nomad", *as_user, "nomad", "agent", *configs)
    host.wait_nodes(1)


def play(cluster):
    server, worker = agents.add_server(cluster), cluster.host("worker-1")
    worker.nomad = server.nomad
    worker.env["NOMAD_ADDR"] = f"http://{worker.ip}:4646"
    worker.run("groupadd", "-f", GROUP)
    worker.run("useradd", "--system", "--user-group", "--no-log-init", USER)
    docker.start(worker)
    docker.configure(worker)
    worker.write("/etc/nomad.d/nomad.hcl", agents.nomad_client(server))
    for folder in ("/run/nomad", "/run/alloc_mounts"):
        worker.run("install", "-d", "-o", USER, folder)
    start_agent(worker)
    server.submit("wiki", job("wiki", task=docker.container(docker.IDLE)))
    evaluations = "/v1/job/wiki/evaluations"
    wait("wiki is blocked", lambda: any(e["FailedTGAllocs"] for e in server.nomad.get(evaluations)))
    yield Broken(worker, rule="driver-unhealthy", mentions=["wiki", USER, "usermod -aG"])

    follow(worker)
    docker.wait_driver(worker)
    wait_running(server, "wiki")
    yield Healthy(worker)
