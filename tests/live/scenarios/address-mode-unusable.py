"""Nomad accepts address modes that the job's network does not support. The client then fails."""

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.hcl import block
from kit.jobs import http_service, job, listen, port
from kit.probes import newest_alloc, wait_all_well, wait_deployed

FOLLOWS = ["address-mode-unusable"]
RULE = "address-mode-unusable"
NAME = 'name = "shop-http"'


def wait_event(host, words):
    wait(f"an event says: {words}", lambda: words in str(newest_alloc(host, "shop")["TaskStates"]))


def play(cluster):
    host = single(cluster, consul="")
    in_task = block("service", NAME, 'port = "http"', 'address_mode = "driver"')
    host.submit("shop", job("shop", group=port("http"), task=listen() + in_task))
    wait_event(host, "no driver network exists")
    yield Broken(host, rule=RULE, mentions=["shop-http", "raw_exec"])

    follow(host)
    wait_deployed(host, "shop")

    # An in-place update would show its failure only in the client's log.
    host.run("nomad", "job", "stop", "-purge", "shop")
    in_group = http_service(NAME, 'address_mode = "alloc"')
    host.submit("shop", job("shop", group=in_group, task=listen()))
    wait_event(host, "no allocation network status")
    yield Broken(host, rule=RULE, mentions=["shop-http", "alloc"])

    follow(host)
    wait_deployed(host, "shop")
    wait_all_well(host)
    yield Healthy(host)
