"""From a laptop that talks only to the servers, each fault of a worker's agents names it."""

import shutil
import time

from harness.api import wait
from harness.follow import follow
from harness.stages import Broken, Healthy
from kit.agents import single
from kit.joining import (
    KEY,
    OTHER_KEY,
    addresses_of,
    consul_worker,
    encrypt,
    nomad_worker,
    purge,
    wait_alive,
    wait_ready,
)
from kit.probes import passing, wait_all_well
from kit.proxy import backend_job

FOLLOWS = ["client-not-registered", "gossip-key-mismatch"]
STATE = "/run/nomad/client"


def wait_in_consul(server, host):
    def listed():
        return any(it["Node"]["Node"] == host.name for it in passing(server, "nomad-client"))

    wait(f"Consul lists the client on {host.name}", listed)


def play(cluster):
    server = single(cluster, consul=encrypt(KEY))
    worker, laptop = cluster.host("worker-1"), cluster.host("laptop")
    laptop.env |= addresses_of(server, server)
    server.submit("shop", backend_job())
    wait_all_well(server)

    consul_worker(worker, server, encrypt(OTHER_KEY), "no installed keys could decrypt")
    nomad_worker(worker, server, "")
    yield Broken(laptop, rule="consul-agent-down", mentions=["run nclu on worker-1"])
    follow(worker, "gossip-key-mismatch", blanks={"<GOSSIP_KEY>": KEY})
    wait_alive(server, worker)

    purge(server, worker)
    nomad_worker(worker, server, 'region = "west"', "No path to region")
    wait_in_consul(server, worker)
    yield Broken(laptop, rule="client-not-registered", mentions=["worker-1", "west"])
    follow(laptop)
    wait_ready(server, worker)
    time.sleep(15)  # a new client registers once more, when its fingerprint is complete
    yield Healthy(laptop)

    clone = cluster.host("worker-2")
    clone.path(STATE).mkdir(parents=True)
    for name in ("client-id", "secret-id", "state.db"):
        shutil.copy(worker.path(f"{STATE}/{name}"), clone.path(STATE))
    consul_worker(clone, server, encrypt(KEY))
    nomad_worker(clone, server, "")
    wait_in_consul(server, clone)
    mentions = ["worker-2", "client-id", "worker-1"]
    yield Broken(laptop, rule="client-not-registered", mentions=mentions)
    follow(laptop, blanks={"<DATA_DIR>": "/run/nomad"})
    server.wait_nodes(3)
