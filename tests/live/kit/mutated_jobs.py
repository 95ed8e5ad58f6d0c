"""Job files that differ from a sound file in one key, value or block.

The changes know nothing of what a key means. The sound files have one key to a line, and together
they use every block. A comment marks what only a newer release or Nomad Enterprise accepts.
"""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

LINE = re.compile(r'(\w+)(?: "(.*)")? *(?:= (.*?)|(\{\}?))(?: # (.*))?')
VALUES = {
    "wrong type": ['"text"', "7", "true", '["a"]', "[1]", '{ a = "b" }', "1.5", "null"],
    "zero": ["0"],
    "negative": ["-1", "-20"],
    "huge": ["200", "70000", "99999999999999999999"],
    "empty": ['""', "[]", '[""]'],
    "wrong word": ['"other"', '"two words"', '"a_b.c/d"', '"../../../x"', f'"{"x" * 300}"'],
    "wrong duration": ['"0s"', '"-5s"', '"1ms"', '"1d"', '"10"', '"5 m"', '"9000h"'],
}


@dataclass(eq=False)
class Entry:
    """An attribute if it has a `value`, and otherwise a block."""

    key: str
    label: str | None = None
    value: str | None = None
    body: list["Entry"] = field(default_factory=list)
    is_left_out: bool = False

    def lines(self) -> Iterator[str]:
        if self.value is not None:
            yield f"{self.key} = {self.value}"
            return
        yield self.key + ("" if self.label is None else f' "{self.label}"') + " {"
        yield from (f"  {line}" for line in self.text().splitlines())
        yield "}"

    def text(self) -> str:
        """The body of this block."""
        written = (entry for entry in self.body if not entry.is_left_out)
        return "".join(f"{line}\n" for entry in written for line in entry.lines())

    def walk(self) -> Iterator[tuple["Entry", "Entry"]]:
        """Each entry below this block, after its parent. Skips the body of what is left out."""
        for entry in self.body:
            yield self, entry
            if not entry.is_left_out:
                yield from entry.walk()


def sound_files(release: tuple[int, ...]) -> list[Entry]:
    paths = sorted((Path(__file__).parent / "sound_jobs").iterdir())
    return [_parse(path.read_text(), release) for path in paths]


def _parse(text: str, release: tuple[int, ...]) -> Entry:
    open_blocks = [Entry("file")]
    for line in filter(None, map(str.strip, text.splitlines())):
        if line == "}":
            open_blocks.pop()
            continue
        found = LINE.fullmatch(line)
        assert found, line
        key, label, value, brace, comment = found.groups()
        since = tuple(map(int, re.findall(r"\d+", comment or "")))
        entry = Entry(key, label, value, is_left_out=comment == "enterprise" or since > release)
        open_blocks[-1].body.append(entry)
        if brace == "{":
            open_blocks.append(entry)
    return open_blocks[0]


def mutated(random: Random, files: list[Entry]) -> tuple[str, str]:
    """A changed file and a description of the change. Every entry is equally likely to change."""
    [sound] = random.choices(files, [len(list(file.walk())) for file in files])
    while True:
        file = deepcopy(sound)
        parent, entry = random.choice(list(file.walk()))
        place = f"{parent.key}.{entry.key}"
        change = _change(random, file, parent, entry)
        if file.text() != sound.text():
            return file.text(), f"{place}: {change}"


def _change(random: Random, file: Entry, parent: Entry, entry: Entry) -> str:
    if entry.is_left_out:
        entry.is_left_out = False
        return "added"
    own = ["empty block", "label"] if entry.value is None else [*VALUES, "typo", "case", "swapped"]
    change = random.choice(["misspelled", "deleted", "duplicated", "misplaced", "form", *own])
    others = [other for _, other in file.walk() if not other.is_left_out]
    match change:
        case "misspelled":
            entry.key = _typo(random, entry.key)
        case "deleted":
            parent.body.remove(entry)
        case "duplicated":
            parent.body.append(entry)
        case "misplaced":
            parent.body.remove(entry)
            blocks = [b for _, b in file.walk() if b.value is None and not b.is_left_out]
            target = random.choice([file, *blocks])
            target.body.append(entry)
            return f"moved to {target.key}"
        case "form":
            entry.value = "{}" if entry.value is None else None
        case "empty block":
            entry.body = []
        case "label":
            entry.label = random.choice([None, "", "other", "Two Words", "a/b", "alloc"])
            return f"label {entry.label!r}"
        case _:
            entry.value = _value(random, change, entry.value or "", others)
            return f"{change} {entry.value:.30}"
    return change


def _value(random: Random, change: str, value: str, others: list[Entry]) -> str:
    match change:
        case "typo":
            return _typo(random, value)
        case "case":
            return random.choice([value.upper(), value.lower()])
        case "swapped":
            return random.choice([other.value for other in others if other.value])
        case _:
            return random.choice(VALUES[change])


def _typo(random: Random, text: str) -> str:
    """Drops, doubles or replaces one letter or digit."""
    at = random.choice([at for at, character in enumerate(text) if character.isalnum()] or [0])
    return text[:at] + random.choice(["", text[at] * 2, "x", "7"]) + text[at + 1 :]
