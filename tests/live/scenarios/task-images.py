"""Containers that cannot be created: the image cannot be pulled, or the node lacks something."""

from kit import agents, docker
from kit.failing import Case, broken, mended, submit
from kit.hcl import block
from kit.jobs import bridge, template
from kit.probes import wait_running

CONTAINERS = True
FOLLOWS = ["docker-resource-missing", "task-image-unavailable"]
PULL, MISSING = "task-image-unavailable", "docker-resource-missing"
USER, PASSWORD = docker.REGISTRY_LOGIN
LOGIN = {"<USERNAME>": USER, "<PASSWORD>": PASSWORD}
SHOP = f"{docker.REGISTRY}/shop"
PAGE = template("hello", file="index.html")


def idle(*config, image=docker.IMAGE):
    return docker.container(docker.IDLE, *config, image=image)


def auth(password=PASSWORD):
    return block("auth", f'username = "{USER}"', f'password = "{password}"')


def mount(source):
    return block("mount", 'type = "bind"', f'source = "{source}"', 'target = "/media"')


CASES = {
    "wrong-tag": Case(PULL, ["v2"], idle(auth(), image=f"{SHOP}:v2"), {"<TAG>": "2"}),
    "unknown-registry": Case(
        PULL,
        ["images.test", "resolve"],
        idle(image="images.test/shop:1"),
        {"<IMAGE>": docker.IMAGE},
    ),
    "no-login": Case(PULL, ["auth block"], idle(image=f"{SHOP}:3"), LOGIN),
    "wrong-login": Case(
        PULL, ["task's auth"], idle(auth("expired-1234"), image=f"{SHOP}:4"), LOGIN
    ),
    "local-latest": Case(PULL, ["only on the node"], idle(auth(), image=f"{SHOP}:latest")),
    "bridged": Case(PULL, ["infra_image"], idle(), {"<IMAGE>": docker.PAUSE}, bridge()),
    "no-mount-source": Case(MISSING, ["/run/media"], idle(mount("/run/media"))),
    "no-network": Case(MISSING, ["backend"], idle('network_mode = "bakend"')),
    "no-device": Case(
        MISSING,
        ["/dev/zigbee"],
        idle('devices = [{ host_path = "/dev/zigbee" }]'),
        {"<DEVICE>": "/dev/zero"},
    ),
    "file-as-directory": Case(
        MISSING,
        ["local/index.htm"],
        idle('volumes = ["local/index.htm:/www/index.html"]') + PAGE,
    ),
}


def play(cluster):
    host = cluster.host("node-1")
    docker.start(host)
    docker.start_registry(host, private=True)
    host.run("docker", "login", "-u", USER, "-p", PASSWORD, docker.REGISTRY)
    for tag in ("2", "3", "4"):
        docker.build(host, f"{SHOP}:{tag}", f"LABEL release={tag}")
        host.run("docker", "push", f"{SHOP}:{tag}")
        host.run("docker", "rmi", f"{SHOP}:{tag}")
    docker.build(host, f"{SHOP}:latest")
    host.run("docker", "network", "create", "backend")
    docker.configure(host, block("volumes", "enabled = true"), pause="pause.test/pause:1")
    agents.single(cluster, host=host)
    docker.wait_driver(host)

    submit(host, "pulled", idle(auth(), image=f"{SHOP}:2"))
    wait_running(host, "pulled")
    yield broken(host, CASES, secrets=[PASSWORD, "expired-1234"])
    yield from mended(host, CASES)
