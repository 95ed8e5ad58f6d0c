"""Many jobs on one node, of which each fails in another way, beside jobs that only look alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from harness.api import wait
from harness.host import Host
from harness.stages import Exactly, Fault, Healthy, Stage
from kit.hcl import block
from kit.jobs import job
from kit.probes import wait_running

# A failed allocation stays as it is, so that every run of nclu sees the same.
GIVE_UP = block("restart", "attempts = 1", 'delay = "1s"', 'mode = "fail"') + block(
    "reschedule", "attempts = 0", "unlimited = false"
)


@dataclass
class Case:
    """A job that fails, what nclu must say about it, and the task that the fix leads to."""

    rule: str
    mentions: Sequence[str]
    task: str
    mended: str | None = None  # None stops the job
    group: str = ""


def submit(host: Host, name: str, task: str, group: str = "") -> None:
    host.submit(name, job(name, group=GIVE_UP + group, task=task))


def wait_failed(host: Host, *names: str) -> None:
    for name in names:
        wait(f"{name} has failed", partial(host.allocs, name, "failed"))


def broken(
    host: Host, cases: Mapping[str, Case], *further: Fault, secrets: Sequence[str] = ()
) -> Stage:
    """Runs the jobs, and expects one problem for each. Other jobs must stay silent."""
    for name, case in cases.items():
        submit(host, name, case.task, case.group)
    wait_failed(host, *cases)
    faults = [Fault([case.rule], [f'"{name}"', *case.mentions]) for name, case in cases.items()]
    return Exactly(host, [*faults, *further], secrets=secrets)


def mended(host: Host, cases: Mapping[str, Case]) -> Iterator[Stage]:
    """Applies each fix. The failures stay in the cluster as history."""
    for name, case in cases.items():
        if case.mended:
            submit(host, name, case.mended + block("meta", 'release = "2"'), case.group)
        else:
            host.run("nomad", "job", "stop", "-detach", name)
    for name in (name for name, case in cases.items() if case.mended):
        wait_running(host, name)
    yield Healthy(host)
