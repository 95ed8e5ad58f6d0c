"""Makes the edit of one step of a fix, and checks that the step's line and blocks are right."""

import json
from collections.abc import Sequence
from difflib import SequenceMatcher
from pathlib import Path

from harness import hcl_file
from harness.api import Json
from harness.hcl_file import Item
from harness.report import Wrong, expect


def apply(file: Path, edit: Json, is_job: bool) -> None:
    text = file.read_text() if file.exists() else ""
    if edit["change"] == "write":
        text = edit["text"] + "\n"
    elif edit["change"] == "replace" and edit["line"]:
        lines = text.split("\n")
        lines[edit["line"] - 1] = _replace(lines[edit["line"] - 1], edit)
        text = "\n".join(lines)
    elif edit["key"] and edit["line"] and not (edit["blocks"] or is_job):
        item = _on_line(text, hcl_file.parse(text), edit["key"], edit["line"])
        text = text[: item.start] + text[item.end :]
    elif file.suffix == ".json":
        text = _change_json(text or "{}", edit)
    else:
        text = _change_hcl(text, edit, is_job)
    file.write_text(text)


def moved_line(old: str, new: str, line: int) -> int:
    """Where a line is, after earlier edits have changed the text."""
    changes = SequenceMatcher(None, old.split("\n"), new.split("\n"), autojunk=False).get_opcodes()
    _, start, _, new_start, new_end = next(it for it in changes if it[1] < line <= it[2])
    return min(new_start + line - start, max(new_end, new_start + 1))


def config_file(files: Sequence[Path], edit: Json) -> Path:
    """The last of an agent's files that has most of the blocks and keys that the edit names."""
    wanted = [(block["name"], block["label"]) for block in edit["blocks"]]
    item = hcl_file.parse(edit["text"])
    while item.items:
        item = item.items[0]
        wanted.append((item.name, item.labels[0] if item.labels else None))

    def depth(file: Path) -> int:
        blocks = [{"name": name, "label": label, "index": None} for name, label in wanted]
        return len(_existing(text := file.read_text(), hcl_file.parse(text), blocks))

    return max(reversed(files), key=depth)


def _replace(text: str, edit: Json) -> str:
    old, new = edit["old"], edit["text"]
    # A whole string before a part of one, and with the escapes that a quoted string needs.
    for form in (lambda it: f'"{it}"', str, lambda it: it.replace('"', '\\"')):
        if form(old) in text:
            return text.replace(form(old), form(new), 1)
    raise Wrong(f"{old!r} is not in {text!r}")


def _on_line(text: str, outer: Item, name: str, line: int) -> Item:
    for item in outer.items:
        first, last = (text.count("\n", 0, at) + 1 for at in (item.start, item.end))
        if (item.name, first) == (name, line):
            return item
        if first <= line <= last:
            return _on_line(text, item, name, line)
    raise Wrong(f"line {line} has no {name}")


def _existing(text: str, top: Item, blocks: Sequence[Json]) -> list[Item]:
    """`top`, and as many of the blocks as the text has."""
    found = [top]
    for block in blocks:
        if not (inner := found[-1].find(text, block["name"], block["label"], block["index"])):
            break
        found.append(inner)
    return found


def _change_hcl(text: str, edit: Json, is_job: bool) -> str:
    top = hcl_file.parse(text)
    blocks = edit["blocks"]
    if is_job:
        blocks = [{"name": "job", "label": None, "index": None}, *blocks]
    if edit["key"]:
        blocks = [*blocks, {"name": edit["key"], "label": None, "index": None}]
    found = _existing(text, top, blocks)
    item, missing = found[-1], blocks[len(found) - 1 :]
    if edit["line"] and not missing:
        first, last = (text.count("\n", 0, at) + 1 for at in (item.start, item.end))
        expect(first <= edit["line"] <= last, f"line {edit['line']} is not in {item.name}")

    if edit["change"] in ("replace", "remove"):
        expect(not missing, f"the file has no {missing}")
        source = text[item.start : item.end]
        new = _replace(source, edit) if edit["change"] == "replace" else ""
        return text[: item.start] + new + text[item.end :].removeprefix("" if new else ",")
    pasted = edit["text"]
    for block in reversed(missing):
        label = f' "{block["label"]}"' if block["label"] else ""
        pasted = f"{block['name']}{label} {{\n{pasted}\n}}"
    return (hcl_file.merge if edit["change"] == "set" else hcl_file.add)(text, item, pasted)


def _change_json(text: str, edit: Json) -> str:
    top = inner = json.loads(text)
    keys = [key for block in edit["blocks"] for key in (block["name"], block["label"]) if key]
    if edit["text"].endswith(","):
        return _paste_json(text, keys, edit["text"])
    removed = keys.pop() if edit["change"] == "remove" else None
    for key in keys:
        inner = inner.setdefault(key, {})
    if removed:
        del inner[removed]
    else:
        _merge_json(inner, json.loads("{" + edit["text"] + "}"))
    return json.dumps(top, indent=2)


def _paste_json(text: str, keys: Sequence[str], members: str) -> str:
    """Pastes the text as it is, right after the opening brace of the innermost block."""
    at = text.index("{")
    for key in keys:
        at = text.index("{", text.index(f'"{key}"', at))
    text = f"{text[: at + 1]}\n{members}{text[at + 1 :]}"
    try:
        json.loads(text)
    except ValueError as error:
        raise Wrong(f"the pasted text makes the file invalid: {error}") from None
    return text


def _merge_json(old: Json, new: Json) -> None:
    for key, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(key), dict):
            _merge_json(old[key], value)
        else:
            old[key] = value
