"""Config entries change where a call goes, and the caller's job stays the same.

In turn: a resolver whose default subset matches no instance, and a deny intention on a service
whose router sends only one path elsewhere.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import CONSUL_MESH, single
from kit.jobs import bridge, job, listen
from kit.mesh import mesh_service, upstream
from kit.probes import passing, wait_consul_green, wait_deployed

FOLLOWS = ["intention-denies-upstream", "upstream-not-in-mesh"]
API = "payments-api"


def play(cluster):
    host = single(cluster, consul=CONSUL_MESH)
    caller = mesh_service("storefront-web", "8080", sidecar=upstream(API, 9191))
    host.submit("storefront", job("storefront", group=bridge("") + caller, task=listen("8080")))
    callee = mesh_service(API, "8080", 'tags = ["v1"]')
    host.submit("payments", job("payments", group=bridge("") + callee, task=listen("8080")))
    wait_deployed(host, "storefront", "payments")
    for service in ("storefront-web", API):
        wait(f"{service} has a sidecar", lambda name=service: passing(host, name, "connect"))
    wait_consul_green(host)

    def write(kind, name, **fields):
        host.consul.put("/v1/config", {"Kind": kind, "Name": name, **fields})

    def targets():
        return host.consul.get(f"/v1/discovery-chain/{API}")["Chain"]["Targets"].values()

    subsets = {tag: {"Filter": f'"{tag}" in Service.Tags'} for tag in ("v1", "v2")}
    write("service-resolver", API, DefaultSubset="v2", Subsets=subsets)
    assert [target["ServiceSubset"] for target in targets()] == ["v2"]
    yield Broken(
        host,
        args=["doctor", "--settle=0s"],
        rule="upstream-not-in-mesh",
        mentions=["DefaultSubset"],
    )

    follow(host, args=["doctor", "--settle=0s"], blanks={"<SUBSET>": "v1"})
    assert [target["ServiceSubset"] for target in targets()] == ["v1"]
    yield Healthy(host)

    write("proxy-defaults", "global", Config={"Protocol": "http"})
    route = {"Match": {"HTTP": {"PathPrefix": "/admin"}}, "Destination": {"Service": "admin"}}
    write("service-router", API, Routes=[route])
    pair = {"SourceName": "storefront-web", "DestinationName": API, "Action": "deny"}
    host.consul.call("POST", "/v1/connect/intentions", pair)
    assert {target["Service"] for target in targets()} == {API, "admin"}
    yield Broken(host, rule="intention-denies-upstream", mentions=["storefront-web", API])

    follow(host)
    verdict = f"/v1/connect/intentions/check?source=storefront-web&destination={API}"
    assert host.consul.get(verdict)["Allowed"]
