"""No fault: both agents run with -dev, on loopback, with no config files from the operator."""

import json

from harness.api import wait
from harness.stages import Healthy
from kit.proxy import backend_job


def play(cluster):
    host = cluster.host("laptop")

    def local(url):
        return json.loads(host.run("curl", "-s", url, check=False).stdout or "null")

    host.start_consul(["-dev"])
    wait("Consul has a leader", lambda: local("127.0.0.1:8500/v1/status/leader"))
    host.start_nomad(["-dev"])
    wait("the node is ready", lambda: local("127.0.0.1:4646/v1/nodes")[0]["Status"] == "ready")
    host.submit("shop", backend_job())

    def deployed():
        return local("127.0.0.1:4646/v1/job/shop/deployment")["Status"] == "successful"

    def all_passing():
        return {c["Status"] for c in local("127.0.0.1:8500/v1/health/state/any")} == {"passing"}

    wait("the job is deployed", deployed)
    wait("every check passes", all_passing)
    assert local("127.0.0.1:8500/v1/catalog/service/orders-api")[0]["ServiceAddress"] == "127.0.0.1"
    yield Healthy(host)
