"""Tasks that exit because of localhost, a name that they cannot resolve, or an unknown CA."""

from harness.host import TOOLS
from harness.stages import Fault, let_settle
from kit import docker, releases
from kit.failing import Case, broken, fix_job, mended, submit
from kit.hcl import block
from kit.jobs import bridge, port, shell
from kit.probes import wait_running
from kit.tasks import service

CONTAINERS = True
FOLLOWS = ["task-cannot-reach"]
REACH = "task-cannot-reach"
RESOLVER = {"<DNS_SERVER>": "10.0.0.2"}
ON_HOST = 'network_mode = "host"'
QUICK_DNS = 'dns_options = ["timeout:1", "attempts:1"]'


def fetching(server, *config):
    script = f"wget -qO /dev/null http://{server}:8080/app.sh && exec {docker.IDLE}"
    return docker.container(script, *config)


def retrying(name, serves):
    """Runs on after each error. Opens its port at once, or only after it has connected."""
    fetch = "wget -qO- http://127.0.0.1:8080/"
    script = f"until {fetch}; do sleep 5; done; {docker.serve(80)}"
    if serves:
        script = f"httpd -h /www -p 80; while :; do {fetch}; sleep 5; done"
    task = docker.container(script, 'ports = ["http"]')
    return task, port("http", "to = 80") + service(name, 'provider = "nomad"')


CURL = shell(f"curl -sSf {releases.HTTPS}/app.sh && exec sleep 86400")
BY_NAME = docker.container(f"wget -qO- http://$DB_ADDRESS/ && exec {docker.IDLE}", QUICK_DNS)
CASES = {
    "to-localhost": Case(REACH, ["the container itself"], fetching("127.0.0.1")),
    "bridged-localhost": Case(
        REACH, ["the allocation itself"], fetching("127.0.0.1"), group=bridge()
    ),
    "compose-name": Case(
        REACH,
        ["nomadService"],
        BY_NAME + block("env", 'DB_ADDRESS = "db:8080"'),
        {"<VARIABLE>": "DB_ADDRESS"},
    ),
    "loopback-dns": Case(
        REACH,
        ["127.0.0.53"],
        fetching("shop.test", QUICK_DNS, 'dns_servers = ["127.0.0.53"]'),
        RESOLVER,
    ),
    "node-only-name": Case(
        REACH, ["node-1 resolves"], fetching(releases.NAME, QUICK_DNS), RESOLVER
    ),
    "unknown-ca": Case(REACH, ["SSL_CERT_FILE"], CURL, {"<CA_FILE>": releases.CA}),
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

    fix_job(host, "keeps-trying")
    wait_running(host, "keeps-trying")
    yield from mended(host, CASES)
