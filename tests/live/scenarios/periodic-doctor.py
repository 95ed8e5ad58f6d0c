"""The periodic job from docs/recipes.md runs the doctor with its workload identity."""

import re
import time
from pathlib import Path

from harness.api import wait
from harness.follow import follow
from harness.report import expect
from harness.stages import Claim
from kit.agents import NOMAD_SERVER, bootstrap_acls, nomad_client, start_nomad
from kit.hcl import block
from kit.jobs import job
from kit.probes import wait_blocked, wait_running

FOLLOWS = ["datacenter-empty"]
RECIPES = (Path(__file__).parents[3] / "docs/recipes.md").read_text()
METRICS = "/run/node-exporter/nclu.prom"


def recipe(language):
    return re.search(f"```{language}\n(.*?)```", RECIPES, re.DOTALL)[1]


def play(cluster):
    host = cluster.host("node-1")
    start_nomad(host, NOMAD_SERVER + nomad_client(host), block("acl", "enabled = true"))
    bootstrap_acls(host)
    host.wait_nodes(1)
    host.submit("shop", job("shop"))
    wait_running(host, "shop")
    host.path(METRICS).parent.mkdir()
    host.write("/etc/jobs/nclu.nomad.hcl", recipe("hcl"))
    host.run("sh", "-ec", f"cd /etc/jobs\n{recipe('sh')}")

    def next_run_says(status):
        def test(_):
            host.path(METRICS).unlink(missing_ok=True)
            time.sleep(1)  # a run's name has its launch time, in seconds
            host.run("nomad", "job", "periodic", "force", "-detach", "nclu")
            wait("the job has written its metrics", host.path(METRICS).exists)
            metrics = host.path(METRICS).read_text()
            expect(f'nclu_status{{status="{status}"}} 1' in metrics, f"not {status}: {metrics}")

        return test

    yield Claim(host, next_run_says("healthy"))

    whole = host.nomad.get("/v1/acl/policy/nclu")
    narrow = whole["Rules"].replace('namespace "*"', 'namespace "default"')
    host.nomad.put("/v1/acl/policy/nclu", whole | {"Rules": narrow})
    yield Claim(host, next_run_says("incomplete"))

    host.nomad.put("/v1/acl/policy/nclu", whole)
    host.submit("api", job("api", datacenters=["elsewhere"]))
    wait_blocked(host, "api")
    yield Claim(host, next_run_says("problems"))
    follow(host, blanks={"<VALUE>": "dc1"})
    wait_running(host, "api")
