"""Service mesh faults that leave every allocation running and every check passing.

In turn: an upstream with a misspelled name, an intention that denies the call, a sidecar that
inherits its service's Traefik router tags, and a sidecar that connects to the host port instead of
the mapped port.
"""

import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import CONSUL_MESH, single
from kit.hcl import block
from kit.jobs import bridge, job, listen
from kit.mesh import answers, mesh_service, upstream
from kit.probes import passing, wait_consul_green, wait_deployed

FOLLOWS = [
    "intention-denies-upstream",
    "sidecar-inherits-router-tags",
    "sidecar-wrong-local-port",
    "upstream-not-in-mesh",
]
UPSTREAM_PORT = 9191
ROUTER_TAGS = (
    'tags = ["traefik.enable=true", "traefik.http.routers.shop.rule=Host(`shop.example`)"]'
)


def storefront(destination, tags=""):
    sidecar = upstream(destination, UPSTREAM_PORT)
    service = mesh_service("storefront-web", "http", tags, sidecar=sidecar)
    return job("storefront", group=bridge('port "http" {}') + service, task=listen())


def payments(port):
    network = bridge(block('port "http"', "static = 27115", "to = 8080"))
    return job("payments", group=network + mesh_service("payments-api", port), task=listen("8080"))


def play(cluster):
    host = single(cluster, consul=CONSUL_MESH)

    def deploy(**jobs):
        for name, jobspec in jobs.items():
            host.submit(name, jobspec)
        wait_settled()

    def wait_settled():
        wait_deployed(host, "storefront", "payments")
        for service in ("storefront-web", "payments-api"):
            wait(f"{service} has one sidecar", lambda: len(passing(host, service, "connect")) == 1)
        wait_consul_green(host)

    def call_succeeds():
        return answers(host, "storefront", UPSTREAM_PORT)

    def calls_fail():
        for _ in range(3):  # one failure could be a sidecar that is still starting
            if call_succeeds():
                return False
            time.sleep(1)
        return True

    def sidecar(service):
        return passing(host, service, "connect")[0]["Service"]

    deploy(payments=payments("8080"), storefront=storefront("payment-api"))
    wait("the app answers directly", lambda: answers(host, "payments", 8080))
    wait("the call fails", lambda: not passing(host, "payment-api", "connect") and calls_fail())
    yield Broken(host, rule="upstream-not-in-mesh", mentions=["payment-api", "payments-api"])

    follow(host)
    wait_settled()
    wait("the call succeeds", call_succeeds)
    yield Healthy(host)

    pair = {"SourceName": "storefront-web", "DestinationName": "payments-api"}
    verdict = "/v1/connect/intentions/check?source=storefront-web&destination=payments-api"
    host.consul.call("POST", "/v1/connect/intentions", pair | {"Action": "deny"})
    wait("the call is denied", lambda: not host.consul.get(verdict)["Allowed"] and calls_fail())
    yield Broken(host, rule="intention-denies-upstream", mentions=list(pair.values()))

    follow(host)
    wait("the call is allowed", lambda: host.consul.get(verdict)["Allowed"] and call_succeeds())
    yield Healthy(host)

    deploy(storefront=storefront("payments-api", ROUTER_TAGS))
    wait(
        "the sidecar has the tags",
        lambda: "traefik.enable=true" in sidecar("storefront-web")["Tags"],
    )
    yield Broken(
        host,
        rule="sidecar-inherits-router-tags",
        mentions=["storefront-web", "traefik.enable|traefik.http.routers"],
    )

    follow(host)
    wait_settled()
    own = ["traefik.enable=false"]
    wait("the sidecar has its own tags", lambda: sidecar("storefront-web")["Tags"] == own)
    wait("the call succeeds", call_succeeds)
    yield Healthy(host)

    deploy(payments=payments("http"))
    wait("the app answers directly", lambda: answers(host, "payments", 8080))
    wait(
        "the sidecar dials the host's port, and the call fails",
        lambda: sidecar("payments-api")["Proxy"]["LocalServicePort"] == 27115 and calls_fail(),
    )
    yield Broken(host, rule="sidecar-wrong-local-port", mentions=["payments-api", "27115", "8080"])

    follow(host)
    wait_settled()
    wait("the call succeeds", call_succeeds)
    yield Healthy(host)
