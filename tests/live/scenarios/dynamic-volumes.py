"""Rebuilt servers do not know a client's dynamic host volume. Then two writers want one volume."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import add_server, add_worker, node, wait_takes_nodes
from kit.hcl import block
from kit.jobs import job
from kit.probes import wait_blocked, wait_running

FOLLOWS = ["host-volume-unusable"]
SINGLE_WRITER = 'access_mode = "single-node-single-writer"'
CAPABILITIES = "".join(
    block("capability", mode, 'attachment_mode = "file-system"')
    for mode in ('access_mode = "single-node-writer"', SINGLE_WRITER)
)


def create_volume(server, name):
    lines = [f'name = "{name}"', 'type = "host"', 'plugin_id = "mkdir"', CAPABILITIES]
    server.write("/etc/volume.hcl", "\n".join(lines))
    server.run("nomad", "volume", "create", "/etc/volume.hcl")


def wiki(source, *settings, count=1):
    volume = block('volume "data"', 'type = "host"', f'source = "{source}"', *settings)
    return job("wiki", group=volume, count=count)


def play(cluster):
    server = add_server(cluster)
    worker = add_worker(cluster)
    create_volume(server, "wiki-data")

    server.stop("nomad")
    server.run("rm", "-r", "/run/nomad/server")
    server.start_nomad()
    wait_takes_nodes(server)
    worker.start_nomad()
    server.wait_nodes(1)
    lost = wait("the node lists it", lambda: node(server, worker.name)["HostVolumes"]["wiki-data"])
    assert not server.nomad.get("/v1/volumes?type=host")
    server.submit("wiki", wiki("wiki-data"))
    wait_blocked(server, "wiki", "host volumes")
    mentions = ["wiki-data", "worker-1", "volume register", lost["Path"]]
    yield Broken(server, rule="host-volume-unusable", mentions=mentions)

    follow(server)
    wait_running(server, "wiki")
    assert node(server, worker.name)["HostVolumes"]["wiki-data-2"]["Path"] == lost["Path"]
    yield Healthy(server)

    create_volume(server, "pages")
    server.submit("wiki", wiki("pages", SINGLE_WRITER))
    wait_running(server, "wiki")
    server.submit("wiki", wiki("pages", SINGLE_WRITER, count=2))
    wait_blocked(server, "wiki", "host volumes")
    yield Broken(server, rule="host-volume-unusable", mentions=["single-node-single-writer"])
    follow(server)
    wait_running(server, "wiki")
    yield Healthy(server)
