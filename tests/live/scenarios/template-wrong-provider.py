"""A proxy's template asks Consul for a service that is registered in Nomad's own catalog."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.probes import wait_all_well
from kit.proxy import backend_job, proxy_job, wait_backend_listed, wait_no_upstream

FOLLOWS = ["template-range-empty"]


def play(cluster):
    host = single(cluster, consul="")
    host.submit("shop", backend_job(provider="nomad"))
    wait("Nomad lists the backend", lambda: host.nomad.get("/v1/service/orders-api"))
    host.submit("front", proxy_job('service "orders-api"'))
    wait_no_upstream(host)
    wait_all_well(host)
    assert host.consul.get("/v1/catalog/service/orders-api") == []
    yield Broken(
        host, rule="template-range-empty", mentions=["front", "orders-api", "nomadService|provider"]
    )

    follow(host)
    wait_backend_listed(host)
    wait_all_well(host)
    yield Healthy(host)
