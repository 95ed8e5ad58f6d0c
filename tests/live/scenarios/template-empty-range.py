"""A proxy's template renders no server, because the service's only instance fails its check.

The catalog lists the instance, and the instance answers. The check asks for a path that the
instance does not serve.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.probes import current_alloc, only_failing_check, wait_all_well
from kit.proxy import backend_job, proxy_job, wait_backend_listed, wait_no_upstream

FOLLOWS = ["service-no-passing-instances"]


def play(cluster):
    host = single(cluster, consul="")
    host.submit("shop", backend_job(check_path="/healthz"))
    host.submit("front", proxy_job('service "orders-api"'))
    current_alloc(host, "shop")
    wait(
        "the check gets a 404", lambda: ": 404 " in only_failing_check(host, "orders-api")["Output"]
    )
    wait_no_upstream(host)
    wait("the proxy is deployed", lambda: host.nomad.get("/v1/job/front")["Stable"])
    yield Broken(
        host, rule="template-range-empty", mentions=["front", "orders-api", "orders-ready"]
    )

    follow(host, blanks={"<PATH>": "/"})
    wait_backend_listed(host)
    wait_all_well(host)
    yield Healthy(host)
