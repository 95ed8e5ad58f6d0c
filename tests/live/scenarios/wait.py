"""`doctor --wait` after `nomad job run`: an election, a reverted version, a waiting canary."""

import time
from concurrent.futures import ThreadPoolExecutor

from harness.api import wait
from harness.follow import follow
from harness.report import expect, unmentioned
from harness.stages import Claim, Fault
from kit.agents import add_worker
from kit.jobs import NEVER_RESTART, REVERT_AT_ONCE, SLEEP, job, shell
from kit.probes import wait_deployed, wait_running
from kit.raft import start_three_servers

FOLLOWS = ["deployment-awaiting-promotion"]
WAIT = ["doctor", "--job", "shop", "--wait", "2m"]
AT_ONCE = 60  # seconds: far less than the wait, with room for a slow machine


def shop(script, update=""):
    """Each version deploys slowly enough for nclu to see the deployment in progress."""
    return job("shop", group=NEVER_RESTART, task=shell(script), update=update, healthy_after="12s")


def raft_term(server):
    return int(server.nomad.get("/v1/agent/self")["stats"]["raft"]["term"])


def prompt_report(operator):
    started = time.monotonic()
    report = operator.report(*WAIT)
    expect(time.monotonic() - started < AT_ONCE, "it went on waiting")
    return report


def play(cluster):
    servers = start_three_servers(cluster)
    add_worker(cluster)
    leader_address = servers[0].nomad.get("/v1/status/leader")
    old_leader = next(server for server in servers if leader_address == f"{server.ip}:4647")
    host = next(server for server in servers if server is not old_leader)

    def deployment():
        return host.nomad.get("/v1/job/shop/deployment")

    def rides_out_an_election(operator):
        host.submit("shop", shop(SLEEP))
        with ThreadPoolExecutor() as pool:
            waiting = pool.submit(lambda: (operator.report(*WAIT), deployment()))
            time.sleep(3)
            term = raft_term(host)
            old_leader.start_nomad()
            wait("there has been an election", lambda: raft_term(host) > term)
        report, then = waiting.result()
        report.expect_no_problem()
        report.expect_code(0)
        expect(then and then["Status"] == "successful", "the wait ended before the deployment")

    def fails_with_the_reverted_version(operator):
        host.submit("shop", shop("sleep 8; exit 173", REVERT_AT_ONCE))
        report = prompt_report(operator)
        report.expect_code(1)
        expect(not unmentioned(report.problems, ["shop", "173"]), f"no cause: {report.problems}")

    def names_the_code_of_a_task_that_exits_at_once(operator):
        host.submit("shop", shop("exit 174", REVERT_AT_ONCE))
        problems = prompt_report(operator).problems
        expect(not unmentioned([it["cause"] for it in problems], ["174"]), f"no code: {problems}")

    def ends_at_a_healthy_canary(operator):
        host.submit("shop", shop(f"true; {SLEEP}", "canary = 1"))
        report = prompt_report(operator)
        expect(deployment()["TaskGroups"]["app"]["HealthyAllocs"] == 1, "it did not wait")
        report.expect_code(0)
        Fault(["deployment-awaiting-promotion"], ["shop"]).expect_in(report.notes)

    yield Claim(host, rides_out_an_election)
    wait_running(host, "shop")
    yield Claim(host, fails_with_the_reverted_version)
    wait("the job is reverted", lambda: host.nomad.get("/v1/job/shop")["Version"] == 2)
    wait_running(host, "shop")
    wait_deployed(host, "shop")
    yield Claim(host, names_the_code_of_a_task_that_exits_at_once)
    wait("it is reverted again", lambda: host.nomad.get("/v1/job/shop")["Version"] == 4)
    wait_running(host, "shop")
    yield Claim(host, ends_at_a_healthy_canary)
    follow(host, "deployment-awaiting-promotion")
    wait_deployed(host, "shop")
