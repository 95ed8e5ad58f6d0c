"""A proxy's template renders no server, because its query misses a service that is healthy.

First the name is misspelled, then the query asks for a tag that no instance has.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.probes import passing, wait_all_well
from kit.proxy import backend_job, proxy_job, wait_backend_listed, wait_no_upstream

FOLLOWS = ["template-range-empty"]
RULE = "template-range-empty"


def play(cluster):
    host = single(cluster, consul="")
    host.submit("shop", backend_job())
    wait("the backend is healthy", lambda: passing(host, "orders-api"))

    host.submit("front", proxy_job('service "order-api"'))
    wait_no_upstream(host)
    wait_all_well(host)
    yield Broken(host, rule=RULE, mentions=["front", "order-api", "orders-api"])
    follow(host)
    wait_backend_listed(host)

    host.submit("front", proxy_job('service "canary.orders-api"'))
    wait_no_upstream(host)
    wait_all_well(host)
    yield Broken(host, rule=RULE, mentions=["front", "orders-api", "canary"])

    follow(host)
    wait_backend_listed(host)
    wait_all_well(host)
    yield Healthy(host)
