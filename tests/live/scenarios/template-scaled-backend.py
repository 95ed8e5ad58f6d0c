"""A proxy restarts each time its backend is scaled up, as its template asks. That is no storm."""

from harness.api import wait
from harness.stages import Healthy
from kit.agents import single
from kit.jobs import IDLE, addresses, job, template
from kit.probes import newest_alloc, passing, wait_all_well, wait_deployed
from kit.proxy import backend_job


def play(cluster):
    host = single(cluster, consul="")
    host.submit("shop", backend_job())
    wait("the backend passes", lambda: passing(host, "orders-api"))
    proxy = IDLE + template(addresses("orders-api"), 'splay = "0s"')
    host.submit("front", job("front", task=proxy))
    wait_deployed(host, "shop", "front")

    for restarts in (1, 2, 3):
        host.nomad.put("/v1/job/shop/scale", {"Count": restarts + 1, "Target": {"Group": "app"}})

        def restarted(times=restarts):
            task = newest_alloc(host, "front")["TaskStates"]["main"]
            return task["Restarts"] >= times and task["State"] == "running"

        wait(f"the proxy has restarted {restarts} times", restarted)
        wait_deployed(host, "shop")
    wait_all_well(host)
    yield Healthy(host)
