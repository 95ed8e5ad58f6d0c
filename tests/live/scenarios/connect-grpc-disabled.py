"""Consul has Connect on and its gRPC port off, which is the default, so no sidecar can be placed.

Nomad adds a constraint on that port to every Connect job. The constraint is not in the job file,
and it filters out the node.
"""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.mesh import connect_job
from kit.probes import wait_all_well, wait_blocked, wait_consul_green

FOLLOWS = ["connect-grpc-unreachable"]


def play(cluster):
    host = single(cluster, consul="connect {\n  enabled = true\n}\n")
    host.submit("dashboard", connect_job("dashboard"))
    wait_blocked(host, "dashboard", "${attr.consul.grpc} > 0")
    wait_consul_green(host)
    yield Broken(host, rule="connect-grpc-unreachable", mentions=["dashboard", "ports.grpc|8502"])

    follow(host)
    wait(
        "the sidecar is in the mesh",
        lambda: host.consul.get("/v1/health/connect/dashboard?passing"),
    )
    wait_all_well(host)
    yield Healthy(host)
