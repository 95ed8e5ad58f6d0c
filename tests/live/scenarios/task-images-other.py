"""The registry has no image for Envoy, and has another image only for another platform.

Beside them, a mesh job runs whose pause image and sidecar image both come from that registry.
"""

import hashlib
import json
import subprocess

from harness.stages import Fault
from kit import agents, docker
from kit.failing import Case, broken, fix_job, mended, submit, wait_failed
from kit.hcl import block
from kit.jobs import bridge
from kit.probes import wait_running

CONTAINERS = True
FOLLOWS = ["task-image-unavailable"]
PULL = "task-image-unavailable"
ENVOY = f"{docker.REGISTRY}/envoy"
MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
LIST = "application/vnd.docker.distribution.manifest.list.v2+json"
NATIVE = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
PINNED = block("client", f'meta = {{ "connect.sidecar_image" = "{ENVOY}:v0" }}')


def meshed(name, sidecar=""):
    connect = block("connect", block("sidecar_service", ""), sidecar)
    return bridge() + block("service", f'name = "{name}"', 'port = "9002"', connect)


def listening(name):
    """A sidecar that only opens its port."""
    script = docker.serve(f"${{NOMAD_PORT_connect_proxy_{name}}}")
    return block("sidecar_task", docker.container(script, image=f"{ENVOY}:v1"))


def of_shop(tag):
    return docker.container(docker.IDLE, image=f"{docker.REGISTRY}/shop:{tag}")


CASES = {
    "other-platform": Case(
        PULL, [f"for {NATIVE}"], of_shop("s390x"), {"<IMAGE>": f"{docker.REGISTRY}/shop:both"}
    )
}


def push_list(host, tag, *cpus):
    """Publishes the image shop:1 as the build for each of these CPUs."""
    url = f"http://{docker.REGISTRY}/v2/shop/manifests"
    manifest = host.run("curl", "-sf", "-H", f"Accept: {MANIFEST}", f"{url}/1").stdout.encode()
    digest = f"sha256:{hashlib.sha256(manifest).hexdigest()}"
    entry = {"mediaType": MANIFEST, "size": len(manifest), "digest": digest}
    builds = [entry | {"platform": {"os": "linux", "architecture": cpu}} for cpu in cpus]
    body = json.dumps({"schemaVersion": 2, "mediaType": LIST, "manifests": builds})
    host.run("curl", "-sfXPUT", "-H", f"Content-Type: {LIST}", "-d", body, f"{url}/{tag}")


def play(cluster):
    host = cluster.host("node-1")
    docker.start(host)
    docker.start_registry(host)
    for image in (f"{docker.REGISTRY}/shop:1", f"{ENVOY}:v1"):
        docker.build(host, image, f"LABEL name={image}")
    proxy = f"#!/bin/sh\n{docker.serve('$NOMAD_PORT_connect_proxy_unmeshed')}\n".encode()
    docker.build(host, f"{ENVOY}:v2", 'ENTRYPOINT ["/start"]', files={"start": proxy})
    for image in (f"{docker.REGISTRY}/shop:1", f"{ENVOY}:v1", f"{ENVOY}:v2", docker.PAUSE):
        host.run("docker", "push", image)
        host.run("docker", "rmi", image)
    push_list(host, "s390x", "s390x")
    push_list(host, "both", "s390x", NATIVE)
    docker.configure(host)
    agents.single(cluster, PINNED, agents.CONSUL_MESH, host)
    docker.wait_driver(host)

    app = docker.container(docker.serve("127.0.0.1:9002"))
    submit(host, "meshed", app, meshed("meshed", listening("meshed")))
    submit(host, "both-platforms", of_shop("both"))
    wait_running(host, "meshed")
    wait_running(host, "both-platforms")
    submit(host, "unmeshed", app, meshed("unmeshed"))
    wait_failed(host, "unmeshed")
    yield broken(host, CASES, Fault([PULL], ["Envoy", "envoy:v0", "connect.sidecar_image"]))

    fix_job(host, "unmeshed", {"<TAG>": "v2"})
    wait_running(host, "unmeshed")
    yield from mended(host, CASES)
