"""Tasks that exit because of localhost, a name that they cannot resolve, or an unknown CA."""

from harness.host import TOOLS
from harness.stages import Fault, let_settle
from kit import docker, releases
from kit.failing import Case, broken, mended, submit
from kit.jobs import bridge, port, shell
from kit.probes import wait_running
from kit.tasks import service

CONTAINERS = True
REACH = "task-cannot-reach"
NODE = "${attr.unique.network.ip-address}"
ON_HOST = 'network_mode = "host"'
QUICK_DNS = 'dns_options = ["timeout:1", "attempts:1"]'


def fetching(server, *config):
    script = f"wget -qO /dev/null http://{server}:8080/app.sh && exec {docker.IDLE}"
    return docker.container(script, *config)


def retrying(name, serves):
    """Runs on after each error, with or without the port that its check connects to."""
    server = "httpd -h /www -p 80;" if serves else ""
    script = f"{server} while :; do wget -qO- http://127.0.0.1:8080/; sleep 5; done"
    task = docker.container(script, 'ports = ["http"]')
    return task, port("http", "to = 80") + service(name, 'provider = "nomad"')


def curl(*flags):
    return shell(f"curl -sSf {' '.join(flags)} {releases.HTTPS}/app.sh && exec sleep 86400")


CASES = {
    "to-localhost": Case(REACH, ["the container itself"], fetching("127.0.0.1"), fetching(NODE)),
    "bridged-localhost": Case(
        REACH, ["the allocation itself"], fetching("127.0.0.1"), fetching(NODE), bridge()
    ),
    "compose-name": Case(REACH, ["nomadService"], fetching("db", QUICK_DNS)),
    "loopback-dns": Case(
        REACH, ["127.0.0.53"], fetching("shop.test", QUICK_DNS, 'dns_servers = ["127.0.0.53"]')
    ),
    "node-only-name": Case(REACH, ["node-1 resolves"], fetching(releases.NAME, QUICK_DNS)),
    "unknown-ca": Case(REACH, ["SSL_CERT_FILE"], curl(), curl("--cacert", releases.CA)),
}


def play(cluster):
    host = docker.single(cluster)
    releases.start(host)
    registered = port("http") + service("db", 'provider = "nomad"', check=None)
    submit(host, "db", docker.container(docker.serve("$NOMAD_PORT_http"), ON_HOST), registered)
    submit(host, "on-host-network", fetching("127.0.0.1", ON_HOST))
    submit(host, "optional-metrics", *retrying("optional-metrics", serves=True))
    host.start("resolver", "python3", f"{TOOLS}/standins/resolver.py", host.ip)
    submit(host, "own-dns", fetching("shop.test", QUICK_DNS, f'dns_servers = ["{host.ip}"]'))
    for name in ("db", "on-host-network", "optional-metrics", "own-dns"):
        wait_running(host, name)
    submit(host, "keeps-trying", *retrying("keeps-trying", serves=False))
    stage = broken(host, CASES, Fault([REACH], ["keeps-trying", "the container itself"]))
    let_settle()
    yield stage

    host.run("nomad", "job", "stop", "-detach", "keeps-trying")
    yield from mended(host, CASES)
