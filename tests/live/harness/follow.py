"""Fixes a cluster by taking the steps of nclu's JSON report, and nothing else."""

import re
import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from harness import edits
from harness.api import Json
from harness.host import JOBS, Host
from harness.report import Operator, Wrong, expect, rules, unmentioned
from harness.stages import SETTLE_SECONDS

WORKING_FOLDER = "/run/operator"
# Nomad 1.6 never finishes stopping a task if its client is killed meanwhile. No person is so quick.
KILL_SECONDS = 10
# The steps for a Nomad agent that no unit runs.
IN_CONTAINER = "run in the container"
RESTARTS = ("restart the agent's container", "stop the development agent, and start it again")
followed: list[str] = []  # the rules whose fixes this scenario has followed, in turn


def follow(
    who: Host | Operator,
    *wanted: str,
    about: str = "",
    args: Sequence[str] = ("doctor",),
    blanks: Mapping[str, str] | None = None,
    services: Mapping[str, Callable[[], object]] | None = None,
    check: bool = True,
    restart: bool = True,
) -> None:
    """Takes the steps of every problem, or of the findings with the `wanted` rules.

    `about` picks the findings that mention it. `blanks` has what only the operator can know, such
    as {"<IMAGE>": "shop:2"}. `services` stands in for systemd units that the host has not started
    itself. `check=False` leaves out the closing check, while another fault is still there.
    `restart=False` stops before the first restart, to leave the fix half done.
    """
    operator = who if isinstance(who, Operator) else Operator(who)
    findings = _findings(operator, args, wanted, about)
    follower = _Follower(operator, blanks or {}, services or {})
    steps = [(found["rule"], step) for found in findings for step in found["fix"]["steps"]]
    checks = {step["command"]: (rule, step) for rule, step in steps if step["purpose"] == "check"}
    steps = [(rule, step) for rule, step in steps if step["purpose"] != "check"]
    if not restart:
        steps = list(takewhile(lambda it: "systemctl" not in (it[1]["command"] or ""), steps))
    for rule, step in [*steps, *(checks.values() if check else [])]:
        try:
            follower.take(step)
        except Wrong as wrong:
            now = operator.nclu(*args).stdout[-3000:]
            raise Wrong(f"the fix of {rule} failed: {wrong}\nat the step {step}\n{now}") from None
    followed.extend(rules(findings))
    print(f"followed the fix of {' '.join(sorted(set(rules(findings))))}", flush=True)


def _findings(
    operator: Operator, args: Sequence[str], wanted: Sequence[str], about: str
) -> list[Json]:
    """Waits for a new fault to become a problem."""
    has_jobs = args[0] == "doctor" and any(operator.host.path(JOBS).glob("*"))
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        report = operator.report(*args, *(["--jobs", JOBS] if has_jobs else []))
        named = [found for found in report.body["findings"] if found["rule"] in wanted]
        findings = [
            f for f in (named if wanted else report.problems) if not unmentioned(f, [about])
        ]
        if findings and set(wanted) <= set(rules(findings)):
            break
        expect(time.monotonic() < deadline, f"no fix to follow: {rules(report.body['findings'])}")
        time.sleep(3)
    for found in findings:
        acts = any(step["purpose"] == "fix" for step in found["fix"]["steps"])
        expect(acts, f"the fix of {found['rule']} changes nothing: {found['fix']['text']}")
    return findings


@dataclass
class _Follower:
    operator: Operator
    blanks: Mapping[str, str]
    services: Mapping[str, Callable[[], object]]
    tasks_stop_until: float = 0
    printed: list[str] = field(default_factory=list)
    made: list[Json] = field(default_factory=list)  # two fixes may need the same edit
    seen: dict[Path, str] = field(default_factory=dict)  # the files as nclu read them

    def take(self, step: Json) -> None:
        place = step["place"]
        is_elsewhere = place["kind"] == "node" and not place["is_this_host"]
        host = self._host(place["name"]) if is_elsewhere else self.operator.host
        for each in Host.all:  # a job is run from the host that has its file
            each.path(WORKING_FOLDER).mkdir(exist_ok=True)
        if step["action"] == "wait":
            time.sleep(step["seconds"])
        elif step["action"] == "run":
            self._run(host, [self._fill(word, step) for word in shlex.split(step["command"])], step)
        elif step["text"] in RESTARTS:
            host.restart("nomad")
        elif step not in self.made:
            expect(step["edit"], "the step only describes a change")
            self.made += [step] if step["edit"]["program"] else []
            edit = step["edit"] | {"text": self._fill(step["edit"]["text"], step)}
            file = self._file(host, edit, place)
            if edit["line"]:
                seen = self.seen.setdefault(file, file.read_text())
                edit["line"] = edits.moved_line(seen, file.read_text(), edit["line"])
            edits.apply(file, edit, place["kind"] == "job-file")

    def _host(self, name: str) -> Host:
        """The host with this name or address, or whose configuration gives an agent this name."""
        named = re.compile(rf'^\s*(node_)?name\s*=\s*"{re.escape(name)}"', re.MULTILINE)
        for host in Host.all:
            files = [*_config_files(host, "nomad"), *_config_files(host, "consul")]
            if name in (host.name, host.ip) or any(named.search(f.read_text()) for f in files):
                return host
        raise Wrong(f"there is no node {name}")

    def _fill(self, text: str, step: Json) -> str:
        for name in (blank["name"] for blank in step["blanks"]):
            text = text.replace(name, self._value(name, step["place"]))
        return text

    def _value(self, name: str, place: Json) -> str:
        if name in self.blanks:
            return self.blanks[name]
        if name == "<JOB_FILE>":
            return _job_file(place["job"])
        secrets = re.findall(r"Secret ?ID\s*[:=]\s*(\S+)", "\n".join(self.printed))
        expect(name == "<SECRET_ID>" and secrets, f"the scenario has no value for {name}")
        return str(secrets[-1])

    def _file(self, host: Host, edit: Json, place: Json) -> Path:
        if place["kind"] == "job-file":
            inside = edit["file"] or _job_file(place["job"])
            return next(it.path(inside) for it in (host, *Host.all) if it.path(inside).exists())
        if not edit["file"]:
            return edits.config_file(_config_files(host, edit["program"]), edit)
        inside = str(Path(WORKING_FOLDER, edit["file"]))
        expect(inside.startswith(("/etc/", "/run/")), f"{inside} is the real machine's")
        expect(host.path(inside).parent.exists(), f"the folder of {inside} does not exist")
        return host.path(inside)

    def _run(self, host: Host, words: Sequence[str], step: Json) -> None:
        if words[:3] == ["nomad", "job", "run"]:
            self.tasks_stop_until = time.monotonic() + KILL_SECONDS
        if words[0] == "systemctl":
            time.sleep(max(0, self.tasks_stop_until - time.monotonic()))
            return self._systemctl(host, words[1], words[-1].removesuffix(".service"))
        if "<JOB_FILE>" in step["command"]:
            host = next(it for it in (host, *Host.all) if it.path(words[-1]).exists())
        operator = Operator(host, env=self.operator.env)
        if {"|", ">"} & set(words):
            line = " ".join(word if word in ("|", ">") else shlex.quote(word) for word in words)
            words = ["bash", "-o", "pipefail", "-c", line]
        prefix = ["env", f"--chdir={WORKING_FOLDER}"]
        if step["text"] == IN_CONTAINER:
            agent = host.run("pgrep", "-of", "^nomad agent").stdout.strip()
            prefix = ["nsenter", "-t", agent, "--mount", "--root"]
        done = operator.run(*prefix, *words)
        self.printed.append(done.stdout)
        said = (done.stdout + done.stderr)[-2000:]
        may_fail = step["purpose"] == "look" and "validate" not in words
        expect(not done.returncode or may_fail, f"exit {done.returncode}: {said}")

    def _systemctl(self, host: Host, verb: str, unit: str) -> None:
        """The hosts have no systemd, so this does what the units of the official packages do."""
        daemon = "dockerd" if unit == "docker" else unit
        if verb in ("daemon-reload", "status"):
            return
        if unit in self.services:
            self.services[unit]()
        elif verb == "reload":
            # A task's executor has Nomad's name too, and outlives a restart of the agent.
            oldest = '$(pgrep -of "^$0 agent" || pgrep -xo "$0")'
            host.run("sh", "-c", f"kill -HUP {oldest}", daemon)
        elif verb == "stop":
            host.stop(daemon)
        elif verb == "restart" or not host.is_running(daemon):
            expect(host.has_started(daemon), f"{host.name} has no unit {unit}")
            host.restart(daemon)


def _job_file(job: str) -> str:
    return f"{JOBS}/{job}.nomad.hcl"


def _config_files(host: Host, program: str) -> list[Path]:
    return sorted(host.path(f"/etc/{program}.d").glob("*.hcl"))
