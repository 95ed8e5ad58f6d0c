"""The stages that a scenario yields, and what each stage expects of nclu."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from harness.api import Json
from harness.report import Operator, Report, Wrong, expect, rules, unmentioned, with_effects

MOST_PROBLEMS = 3  # for one fault; more would be a list of symptoms, not a diagnosis
SETTLE_SECONDS = 45  # how long a new fault may stay a note


@dataclass
class Stage(Operator):
    def judge(self) -> None:
        """Raises `Wrong` unless nclu does what the stage expects."""
        raise NotImplementedError


@dataclass
class Fault:
    """A finding that has each of `rules`, itself or in an effect, and contains all `mentions`."""

    rules: Sequence[str]
    mentions: Sequence[str] = ()

    def unexplained(self, findings: Sequence[Json]) -> str | None:
        """Why no finding matches this fault, or None if a finding matches."""
        named = [f for f in findings if set(self.rules) <= set(rules(with_effects([f])))]
        if not named:
            reported = [" > ".join(rules(with_effects([finding]))) for finding in findings]
            return f"no {' with '.join(self.rules) or 'finding'}; reported: {reported}"
        missing = min((unmentioned(finding, self.mentions) for finding in named), key=len)
        return f"no finding mentions {missing}" if missing else None

    def expect_in(self, findings: Sequence[Json]) -> None:
        if why := self.unexplained(findings):
            raise Wrong(why)


def let_settle() -> None:
    """Waits until no fault is new enough for nclu to excuse it."""
    time.sleep(35)


def settled_report(operator: Operator, args: Sequence[str], faults: Sequence[Fault]) -> Report:
    """Runs nclu again while one of the faults is only a note, for a limited time."""
    deadline = time.monotonic() + SETTLE_SECONDS
    while True:
        report = operator.report(*args)
        if time.monotonic() > deadline or not any(
            fault.unexplained(report.problems) and not fault.unexplained(report.notes)
            for fault in faults
        ):
            return report
        time.sleep(3)


@dataclass
class Diagnosis(Stage):
    """A run of `nclu ARGS`, and the one finding that the run must report."""

    args: Sequence[str] = ("doctor",)
    rule: str | None = None  # None accepts any
    mentions: Sequence[str] = ()

    def fault(self) -> Fault:
        return Fault([self.rule] if self.rule else [], self.mentions)


class Broken(Diagnosis):
    """One fault is present: a warning or an error names its cause, and the gate fails."""

    def judge(self) -> None:
        report = settled_report(self, self.args, [self.fault()])
        self.fault().expect_in(report.problems)
        too_many = f"{len(report.problems)} problems for one fault: {rules(report.problems)}"
        expect(len(report.problems) <= MOST_PROBLEMS, too_many)
        report.expect_code(1)


class Healthy(Diagnosis):
    """Nothing is wrong: no warning, no error, exit 0. `rule` and `mentions` ask for a note."""

    def judge(self) -> None:
        report = self.report(*self.args)
        report.expect_no_problem()
        if self.rule or self.mentions:
            self.fault().expect_in(report.notes)
        report.expect_code(0)


class Blind(Diagnosis):
    """nclu cannot see enough: no problem, exit 3, and `mentions` in the not-checked list."""

    def judge(self) -> None:
        report = self.report(*self.args)
        report.expect_no_problem()
        gaps = report.body["not_checked"]
        missing = unmentioned(gaps, self.mentions)
        expect(not missing, f"{missing} is not in the not-checked list: {gaps}")
        report.expect_code(3)


@dataclass
class Exactly(Stage):
    """The doctor reports one problem for each of these faults, and no other."""

    faults: Sequence[Fault]

    def judge(self) -> None:
        report = settled_report(self, ["doctor"], self.faults)
        for fault in self.faults:
            fault.expect_in(report.problems)
        miscounted = f"{len(self.faults)} faults, reported as {rules(report.problems)}"
        expect(len(report.problems) == len(self.faults), miscounted)
        report.expect_code(1)


@dataclass
class Claim(Stage):
    """Anything else: `test` runs nclu itself, and calls `expect`."""

    test: Callable[[Operator], None]

    def judge(self) -> None:
        self.test(self)
