"""Runs nclu as an operator would, and reads its JSON report."""

import json
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.api import Json
from harness.host import Host

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
TIME_LIMIT = "150"


class Wrong(Exception):
    """nclu did not do what a stage expects."""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        raise Wrong(otherwise)


def rules(findings: Sequence[Json]) -> list[str]:
    return [finding["rule"] for finding in findings]


def with_effects(findings: Sequence[Json]) -> list[Json]:
    return [one for finding in findings for one in (finding, *finding.get("effects", []))]


def unmentioned(value: Any, facts: Sequence[str]) -> list[str]:
    """The facts that no string in `value` contains, ignoring case. "a|b" matches a or b."""
    text = "\n".join(_strings(value)).lower()
    return [fact for fact in facts if not any(word in text for word in fact.lower().split("|"))]


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _strings(item)
    else:
        yield str(value)


@dataclass
class Report:
    code: int
    body: Json

    @property
    def problems(self) -> list[Json]:
        return [finding for finding in self.body["findings"] if finding["severity"] != "note"]

    @property
    def notes(self) -> list[Json]:
        return [finding for finding in self.body["findings"] if finding["severity"] == "note"]

    def expect_code(self, code: int) -> None:
        expect(self.code == code, f"exit {self.code}, not {code}")

    def expect_no_problem(self) -> None:
        expect(not self.problems, f"false alarm: {rules(self.problems)}")


@dataclass
class Operator:
    """Someone with a shell on `host`."""

    host: Host
    env: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # added to the host's own
    root: bool = field(default=True, kw_only=True)
    secrets: Sequence[str] = field(default=(), kw_only=True)  # nclu must never print these

    def shell(self) -> list[str]:
        """The command prefix that runs a program as this operator, on the host."""
        return [*([] if self.root else NOBODY), "env", *(f"{k}={v}" for k, v in self.env.items())]

    def run(self, *argv: str) -> subprocess.CompletedProcess[str]:
        return self.host.run(*self.shell(), "timeout", TIME_LIMIT, *argv, check=False)

    def nclu(self, *args: str) -> subprocess.CompletedProcess[str]:
        done = self.run("nclu", *args)
        self._expect_no_secret(done.stdout + done.stderr)
        return done

    def report(self, *args: str) -> Report:
        done = self.nclu(*args, "--format", "json")
        try:
            return Report(done.returncode, json.loads(done.stdout))
        except ValueError:
            raise Wrong(f"no report (exit {done.returncode}): {done.stderr[:300]!r}") from None

    def snapshot(self) -> str:
        folder = self.host.path("/run/snapshots")
        folder.mkdir(exist_ok=True)
        folder.chmod(0o777)
        saved = folder / "cluster.json"
        saved.unlink(missing_ok=True)
        done = self.nclu("snapshot", "/run/snapshots/cluster.json")
        expect(saved.exists(), f"no snapshot (exit {done.returncode}): {done.stderr[:300]!r}")
        self._expect_no_secret(saved.read_text())
        return saved.read_text()

    def _expect_no_secret(self, text: str) -> None:
        expect(not any(secret in text for secret in self.secrets), "a secret was given away")
