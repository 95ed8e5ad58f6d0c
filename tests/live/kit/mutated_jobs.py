"""Job files that differ from a sound file in one key, value or block.

The changes know nothing of what a key means. The sound files have one key to a line, and together
they use every block. A comment marks what only a newer release or Nomad Enterprise accepts.
"""

import re
from copy import deepcopy
from pathlib import Path
from random import Random

from kit.hcl_lines import Entry, parse, typo

VALUES = {
    "wrong type": ['"text"', "7", "true", '["a"]', "[1]", '{ a = "b" }', "1.5", "null"],
    "zero": ["0"],
    "negative": ["-1", "-20"],
    "huge": ["200", "70000", "99999999999999999999"],
    "empty": ['""', "[]", '[""]'],
    "wrong word": ['"other"', '"two words"', '"a_b.c/d"', '"../../../x"', f'"{"x" * 300}"'],
    "wrong duration": ['"0s"', '"-5s"', '"1ms"', '"1d"', '"10"', '"5 m"', '"9000h"'],
}


def sound_files(release: tuple[int, ...]) -> list[Entry]:
    paths = sorted((Path(__file__).parent / "sound_jobs").iterdir())
    return [_for_release(parse(path.read_text()), release) for path in paths]


def _for_release(file: Entry, release: tuple[int, ...]) -> Entry:
    for _, entry in list(file.walk()):
        since = tuple(map(int, re.findall(r"\d+", entry.comment)))
        entry.is_left_out = entry.comment == "enterprise" or since > release
    return file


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
            entry.key = typo(random, entry.key)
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
            return typo(random, value)
        case "case":
            return random.choice([value.upper(), value.lower()])
        case "swapped":
            return random.choice([other.value for other in others if other.value])
        case _:
            return random.choice(VALUES[change])
