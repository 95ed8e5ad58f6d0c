"""A cluster that goes through several releases of Nomad, and probes of what each release does."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness import programs
from harness.api import Api, wait
from harness.host import TOOLS, Host
from kit.probes import alloc_file

ALL_RELEASES = ["1.3.14", "1.4.9", "1.5.0", "1.5.6", "1.6.3", "1.7.7", "1.9.7", "1.11.3"]


def install(host: Host, release: str) -> None:
    """Replaces the host's `nomad`. A running agent keeps its release until it is restarted."""
    host.run("mount", "--bind", str(programs.from_conda("nomad", release)), f"{TOOLS}/bin/nomad")


def script(host: Host, path: str, text: str) -> None:
    host.write(path, f"#!/bin/sh\n{text}\n")
    host.path(path).chmod(0o755)


@dataclass
class Site:
    """`host` is server and client. `worker` is a client in the datacenter "edge"."""

    host: Host
    worker: Host
    release: str = ""
    tokens: dict[str, str] = field(default_factory=dict)  # the secrets of ACL tokens, by row
    vault: Any = None
    cut_off_on: str = ""

    def nomad(self, *args: str) -> tuple[bool, str]:
        """Whether the command succeeds, and what it prints."""
        done = self.host.run("nomad", *args, check=False)
        return done.returncode == 0, done.stdout + done.stderr

    def allocs(self, job: str) -> list[Any]:
        """Of the job since it was last submitted, oldest first."""
        index = self.host.nomad.get(f"/v1/job/{job}")["CreateIndex"]
        found = self.host.nomad.get(f"/v1/job/{job}/allocations")
        return sorted(
            (a for a in found if a["CreateIndex"] > index), key=lambda a: a["CreateIndex"]
        )

    def node(self, host: Host) -> Any:
        ids = {stub["Name"]: stub["ID"] for stub in self.host.nomad.get("/v1/nodes")}
        return self.host.nomad.get(f"/v1/node/{ids[host.name]}")

    def outcome(self, job: str) -> str:
        """What the task has printed, or else the events with which it has failed or waits."""

        def probe() -> str:
            alloc = self.allocs(job)[0]
            events = json.dumps(alloc["TaskStates"])
            if alloc["ClientStatus"] == "failed" or "Missing:" in events:
                return events
            return alloc_file(self.host, alloc, "alloc/logs/main.stdout.0").read_text()

        return wait(f"{job} has an outcome", probe)

    def cut_off_worker(self) -> None:
        """Once on each release, cuts the worker off for so long that the servers give it up."""
        if self.cut_off_on == self.release:
            return
        self.cut_off_on = self.release
        rule = [
            "OUTPUT",
            "-p",
            "tcp",
            "--dport",
            "4647",
            "-j",
            "REJECT",
            "--reject-with",
            "tcp-reset",
        ]
        self.worker.run("iptables", "-A", *rule)
        wait("the worker is cut off", lambda: self.node(self.worker)["Status"] != "ready")
        time.sleep(15)  # nothing marks the moment when no replacement has come

    def reconnect_worker(self) -> None:
        self.worker.run("iptables", "-F", "OUTPUT")


# Says whether the older behaviour holds. A probe fails if it sees neither behaviour.
Probe = Callable[[Site, str], bool]


@dataclass
class Case:
    """A row of the upgrade table, which release `new` has and release `old` does not.

    `config` and `job` are in place on those two releases. The job has the row's name.
    """

    row: str
    old: str
    new: str
    probe: Probe | None = None
    refusal: str = ""  # in place of a probe, the error with which `new` does not start
    config: str = ""
    flags: Sequence[str] = ()
    job: str = ""
    run_flags: Sequence[str] = ()
    policy: str = ""  # stored on `old`, with a token of the row's name
    also: str = ""  # another row that rightly applies to the same config or job
    only_in_files: bool = False  # the agent's API does not report the setting


def either(text: str, old: str | bool, new: str) -> bool:
    """`old` is a part of the text or a fact, and `new` a part of the text."""
    is_old = old in text if isinstance(old, str) else old
    assert is_old or new in text, f"neither {old!r} nor {new!r} in: {text}"
    return is_old


def file_of(row: str) -> str:
    return f"/etc/jobs/{row}.nomad.hcl"


def command(*args: str, error: str) -> Probe:
    def probe(site: Site, row: str) -> bool:
        succeeds, text = site.nomad(*(arg.replace("{}", file_of(row)) for arg in args))
        return either(text, succeeds, error)

    return probe


def accepted(error: str, *flags: str) -> Probe:
    return command("job", "run", "-detach", *flags, "{}", error=error)


def placed(reason: str, before: bool = True) -> Probe:
    """Whether the scheduler would place a new copy of the job, or names this reason."""

    def probe(site: Site, row: str) -> bool:
        copy = site.host.path(file_of(row)).read_text().replace(f'job "{row}"', 'job "copy"')
        site.host.write(file_of("copy"), copy)
        _, text = site.nomad("job", "plan", file_of("copy"))
        return either(text, "All tasks successfully allocated", reason) == before

    return probe


def prints(old: str, new: str) -> Probe:
    return lambda site, row: either(site.outcome(row), old, new)


def token_may(method: str, path: str, error: str) -> Probe:
    def probe(site: Site, row: str) -> bool:
        api = Api(site.host.nomad.url)
        api.token = site.tokens[row]
        try:
            api.call(method, path)
        except OSError as refusal:
            return either(str(refusal), False, error)
        return True

    return probe


def agent_reports(text: str) -> Probe:
    return lambda site, _: text in json.dumps(site.host.nomad.get("/v1/agent/self")["config"])
