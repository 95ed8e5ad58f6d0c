"""Services that clients cannot use: in Nomad's own registry, and in Consul without Nomad."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy, let_settle
from kit.agents import single
from kit.jobs import command, http_service, job
from kit.probes import current_alloc, only_failing_check, wait_all_well, wait_deployed
from kit.proxy import backend_job

FOLLOWS = ["service-no-passing-instances", "service-not-registered"]
BY_HAND = "two applications never open their ports, and nclu cannot know why"
HUNG = command("python3", "-c", "import signal; signal.pause()")
NO_PASSING = "service-no-passing-instances"


def play(cluster):
    host = single(cluster, consul="")
    host.submit("shop", backend_job("nomad", check_path="/healthz"))
    checks = f"/v1/client/allocation/{current_alloc(host, 'shop')['ID']}/checks"

    def status_codes():
        return [result.get("StatusCode") for result in host.nomad.get(checks).values()]

    wait("the check gets a 404", lambda: 404 in status_codes())
    yield Broken(host, rule=NO_PASSING, mentions=["orders-api", "orders-ready", "404"])

    follow(host, blanks={"<PATH>": "/"})
    wait_deployed(host, "shop")
    wait_all_well(host)
    yield Healthy(host)

    check = {"Name": "postgres", "TCP": f"{host.ip}:5432", "Interval": "1s"}
    service = {"Name": "legacy-db", "Port": 5432, "Check": check}
    host.consul.put("/v1/agent/service/register", service)
    only_failing_check(host, "legacy-db")
    yield Broken(host, rule=NO_PASSING, mentions=["legacy-db", "postgres", "refused"])

    host.consul.put("/v1/agent/service/deregister/legacy-db")
    [entry] = host.nomad.get("/v1/service/orders-api")
    host.run("nomad", "service", "delete", "orders-api", entry["ID"])
    yield Broken(host, rule="service-not-registered", mentions=["orders-api", "shop"])

    follow(host)
    wait("the service is registered", lambda: host.nomad.get("/v1/service/orders-api"))
    wait_all_well(host)
    yield Healthy(host)

    host.submit("hung", job("hung", group=http_service('name = "hung"'), task=HUNG))
    wait_deployed(host, "hung")
    let_settle()
    yield Broken(host, rule="service-not-listening", mentions=["hung", "python3"])
