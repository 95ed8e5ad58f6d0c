"""Scores the saved results of a sweep."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.api import Json
from sweep.files import HOSTS, JOB_FILES

# Nearly every finding has these words, so they do not show that it found the change.
EVERYWHERE = {*HOSTS, *JOB_FILES, "nomad", "consul", "default", "service", "host", "http"}


def load(out: Path) -> list[Json]:
    """The finished results. A fault that is being played has an empty file."""
    results = []
    for file in sorted(out.glob("*.json")):
        if (text := file.read_text()).endswith("\n}"):
            results.append(json.loads(text))
    return results


def outcome(result: Json) -> str:
    if "refused" in result:
        return "refused"
    if bool(result["failures"]) != bool(result["failures_after"]):
        return "unsteady"
    return "broken" if result["failures"] else "harmless"


def names_change(result: Json, report: Json) -> bool:
    """Whether the cause or the fix of the first problem names what was changed."""
    problems = [it for it in report["findings"] if it["severity"] != "note"]
    if not problems:
        return False
    fix = problems[0]["fix"] or {}
    edits = [step["edit"] or {} for step in fix.get("steps", [])]
    parts = [problems[0]["cause"], fix.get("text"), *fix.get("commands", [])]
    for edit in edits:
        parts += [it["name"] for it in edit.get("blocks") or []]
        parts += [edit.get(field) for field in ("key", "old", "text")]
    text = " ".join(filter(None, parts))
    is_process = result["kind"] == "host"
    names = [it for it in result["names"] if is_process or not _is_everywhere(it)]
    return any(all(_has_word(text, word) for word in name) for name in names)


def _is_everywhere(name: Sequence[str]) -> bool:
    return len(name) == 1 and (name[0] in EVERYWHERE or len(name[0]) < 3)


def _has_word(text: str, word: str) -> bool:
    """`ca_file` is also found as "CA file" and "CAFile"."""
    pattern = "[_ ]?".join(map(re.escape, word.split("_")))
    return bool(re.search(rf"(?<![\w-]){pattern}(?![\w-])", text, re.IGNORECASE))


def misses(result: Json, program: str) -> Iterator[str]:
    if outcome(result) == "refused":
        return
    report = result["reports"][program]
    if report["leaks"]:
        yield "leak"
    if outcome(result) == "broken" and report["exit"] != 1:
        yield "not exit 1"
    if outcome(result) == "broken" and not names_change(result, report):
        yield "not named"
    if outcome(result) == "harmless" and any(
        it["severity"] == "error" for it in report["findings"]
    ):
        yield "error"


def table(results: Sequence[Json], program: str) -> str:
    lines = [
        f"| `{program}` | Broken | Exit 1 | Named | Harmless | With error | Unsteady | Refused |",
        "| --- " * 8 + "|",
    ]
    for kind in [*sorted({it["kind"] for it in results}), "all"]:
        chosen = [it for it in results if kind in (it["kind"], "all")]
        counts = Counter(map(outcome, chosen))
        missed = Counter(miss for it in chosen for miss in misses(it, program))
        broken = counts["broken"]
        shares = [_share(broken - missed[miss], broken) for miss in ("not exit 1", "not named")]
        others = [counts["harmless"], missed["error"], counts["unsteady"], counts["refused"]]
        lines.append(f"| {' | '.join(map(str, [kind, broken, *shares, *others]))} |")
    return "\n".join(lines)


def _share(part: int, whole: int) -> str:
    return f"{part} ({part / whole:.0%})" if whole else "0"
