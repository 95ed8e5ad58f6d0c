"""Each failure to connect to Nomad is reported with its fix, and gives no verdict.

nclu can still read the agent's files, so it still finds a fault in them.
"""

import uuid

from harness.api import wait
from harness.follow import follow
from harness.stages import Blind, Broken, Healthy
from kit.probes import wait_at_rest
from kit.tls import secured_host, tls_secrets

FOLLOWS = ["config-invalid"]


def play(cluster):
    host = secured_host(cluster)
    wait_at_rest(host)
    refused = {"NOMAD_ADDR": f"https://{host.ip}:4464"}
    # What is wrong in the shell, the error from Nomad's own CLI, and what nclu must name.
    failures = [
        (refused, "connection refused", ["refused", "4464"]),
        ({"NOMAD_ADDR": f"http://{host.ip}:4646"}, "HTTPS server", ["https://"]),
        ({"NOMAD_CACERT": ""}, "unknown authority", ["NOMAD_CACERT"]),
        ({"NOMAD_TLS_SERVER_NAME": ""}, "certificate is valid for", ["NOMAD_TLS_SERVER_NAME"]),
        ({"NOMAD_CLIENT_CERT": "", "NOMAD_CLIENT_KEY": ""}, "Error", ["NOMAD_CLIENT_CERT"]),
        ({"NOMAD_TOKEN": ""}, "403", ["NOMAD_TOKEN"]),
        ({"NOMAD_TOKEN": str(uuid.uuid4())}, "403", ["NOMAD_TOKEN"]),
    ]
    for env, symptom, mentions in failures:
        stage = Blind(host, env=env, mentions=mentions, secrets=tls_secrets(host))
        said = stage.run("nomad", "node", "status").stderr
        assert symptom in said, said
        yield stage

    host.write("/etc/nomad.d/extra.hcl", 'datacentre = "dc2"\n')
    args = ["doctor", "--nomad-config", "/etc/nomad.d"]
    yield Broken(host, args, env=refused, rule="config-invalid", mentions=["datacentre"])

    follow(host, args=args)
    wait("the node has moved", lambda: host.nomad.get("/v1/nodes")[0]["Datacenter"] == "dc2")
    wait_at_rest(host)
    yield Healthy(host, secrets=tls_secrets(host))
