"""Many jobs on one node, of which each fails in another way, beside jobs that only look alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from harness.api import wait
from harness.follow import follow
from harness.host import Host
from harness.stages import Exactly, Fault, Healthy, Stage
from kit.hcl import block
from kit.jobs import job
from kit.probes import wait_running
from kit.tasks import allocs_of_latest

# A failed allocation stays as it is, so that every run of nclu sees the same.
GIVE_UP = block("restart", "attempts = 1", 'delay = "1s"', 'mode = "fail"') + block(
    "reschedule", "attempts = 0", "unlimited = false"
)


@dataclass
class Case:
    """A job that fails, what nclu must say about it, and what its fix needs from the operator."""

    rule: str
    mentions: Sequence[str]
    task: str
    blanks: Mapping[str, str] = field(default_factory=dict)
    group: str = ""
    by_hand: str | None = None  # the task after a change that no step can make

    def uses_exec(self) -> bool:
        return 'driver = "exec"' in self.task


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


def fix_job(host: Host, name: str, blanks: Mapping[str, str] | None = None) -> None:
    follow(host, args=["doctor", "--job", name], about=f'"{name}"', blanks=blanks)


def _fix_until_launched(host: Host, name: str, case: Case) -> None:
    """The exec driver cannot launch a task on every machine. Its checks come before that."""

    def is_launched() -> bool:
        events = str(allocs_of_latest(host, name)[-1]["TaskStates"])
        return "Task started" in events or "unable to start init" in events

    follow(host, args=["doctor", "--job", name], blanks=case.blanks, check=False)
    wait(f"the driver has accepted {name}", is_launched)
    host.run("nomad", "job", "stop", "-detach", name)


def mended(host: Host, cases: Mapping[str, Case]) -> Iterator[Stage]:
    """Follows each fix. The failures stay in the cluster as history."""
    for name, case in cases.items():
        if case.by_hand:
            submit(host, name, case.by_hand, case.group)
        elif case.uses_exec():
            _fix_until_launched(host, name, case)
        else:
            fix_job(host, name, case.blanks)
    for name in (name for name, case in cases.items() if not case.uses_exec()):
        wait_running(host, name)
    yield Healthy(host)
