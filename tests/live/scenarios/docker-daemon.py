"""The Docker daemon stops under a running job, and takes the job's container along."""

from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import docker
from kit.hcl import block
from kit.jobs import job
from kit.probes import wait_running
from kit.tasks import wait_event, wait_recovered

CONTAINERS = True
FOLLOWS = ["driver-unhealthy"]
# Nomad asks the daemon every 30 s, so it knows that the daemon is gone before this delay is over.
PATIENT = block("restart", 'delay = "50s"') + block("reschedule", 'delay = "5s"')


def play(cluster):
    host = docker.single(cluster)
    host.submit("wiki", job("wiki", group=PATIENT, task=docker.container(docker.IDLE)))
    wait_running(host, "wiki")
    yield Healthy(host)

    docker.stop_daemon(host)
    wait_event(host, "wiki", "Task restarting")
    docker.wait_driver(host, healthy=False)
    yield Broken(
        host, rule="driver-unhealthy", mentions=["node-1", "wiki", "no Docker daemon listens"]
    )

    follow(host)
    docker.wait_driver(host)
    wait_recovered(host, "wiki")
    yield Healthy(host)
