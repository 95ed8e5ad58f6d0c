"""Every small change to an HCL file. The changes know nothing of what a key means."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random

from kit.hcl_lines import HEREDOC, Entry, parse, typo

WORD = re.compile(r"\w[\w-]*")
DURATION = re.compile(r'"\d+(ms|s|m|h)"')
# These hold every setting, so their names say nothing about which one is meant.
GENERAL_BLOCKS = {"file", "job", "group", "task", "config"}
UNCHANGED_BLOCKS = {"sidecar_task"}  # this starts the stand-in for Envoy

Name = Sequence[str]  # words that together name a thing


@dataclass(frozen=True)
class Mutation:
    place: str
    change: str
    text: str  # the whole file afterwards
    names: Sequence[Name]  # any of these names what was changed


def mutations(text: str, seed: str) -> Iterator[Mutation]:
    file = parse(text)
    fields = [entry for _, entry in file.walk() if entry.value is not None]
    for parents, entry in _walk(file, []):
        parent = parents[-1]
        place = "/".join(_title(*pair) for pair in zip(parents, [*parents[1:], entry], strict=True))
        random = Random(f"{seed} {place}")
        own = [entry.key] if parent.key in GENERAL_BLOCKS else [parent.key, entry.key]

        if entry.value and entry.value.startswith(HEREDOC):
            own = [parent.key]  # a template's text is the template

        def found(change: str, *words: str | None) -> Mutation:
            return Mutation(place, change, file.text(), [own, *([it] for it in words if it)])

        entry.is_left_out = True
        values = [entry.value, *(it.value for it in entry.body if it.key == "name")]
        as_block = f"{entry.key}_block" if entry.value is None else None
        yield found(
            "dropped", as_block, entry.label, *(word for it in values for word in _plain(it))
        )
        entry.is_left_out = False

        key, label, value = entry.key, entry.label, entry.value
        entry.key = _misspelled(random, key)
        yield found(f"key misspelled as {entry.key}", entry.key)
        entry.key = key
        if label is not None and parent is not file:
            entry.label = _misspelled(random, label or "web")
            yield found(f"label misspelled as {entry.label}", entry.label, label)
            entry.label = label
        for change, new, words in _values(random, entry, parent, fields):
            entry.value = new
            yield found(change, *words)
        entry.value = value


def _walk(block: Entry, parents: list[Entry]) -> Iterator[tuple[list[Entry], Entry]]:
    for entry in block.body:
        if entry.key not in UNCHANGED_BLOCKS:
            yield [*parents, block], entry
            yield from _walk(entry, [*parents, block])


def _title(parent: Entry, entry: Entry) -> str:
    twins = [it for it in parent.body if (it.key, it.label) == (entry.key, entry.label)]
    number = f"#{twins.index(entry) + 1}" if len(twins) > 1 else ""
    return entry.key + (f" {entry.label}" if entry.label else "") + number


def _values(
    random: Random, entry: Entry, parent: Entry, fields: Sequence[Entry]
) -> list[tuple[str, str, list[str]]]:
    """For each change: its description, the new value, and the words that name the change."""
    value = entry.value
    if value is None:
        return []
    if value.startswith(HEREDOC):
        return list(_changed_lines(random, value.splitlines()))
    if value in ("true", "false"):
        changes = {"extreme": "true" if value == "false" else "false"}
    else:
        changes = {"misspelled": _misspelled(random, value), "extreme": _extreme(random, value)}
        is_near = [it for it in fields if it in parent.body or it.key == entry.key]
        near = {it.value for it in is_near if it.value and _type(it.value) == _type(value)}
        if neighbours := sorted(near - {value}):
            changes["neighbour"] = random.choice(neighbours)
    return [
        (f"{kind}: {new}", new, _differing(value, new) if kind == "misspelled" else _plain(value))
        for kind, new in changes.items()
    ]


def _changed_lines(random: Random, lines: list[str]) -> Iterator[tuple[str, str, list[str]]]:
    """Each line of a template counts as a field."""
    for at, line in list(enumerate(lines))[1:-1]:
        before, after = lines[:at], lines[at + 1 :]
        yield f"line {at} dropped", "\n".join(before + after), []
        for _ in WORD.findall(line)[::3]:
            new = _misspelled(random, line)
            yield f"line {at}: {new}", "\n".join([*before, new, *after]), _differing(line, new)


def _type(value: str) -> str:
    if DURATION.fullmatch(value):
        return "duration"
    return "number" if value.isdigit() else "switch" if value in ("true", "false") else value[0]


def _extreme(random: Random, value: str) -> str:
    extremes = {"number": ["0", "1", "65535"], "duration": ['"1s"', '"9000h"'], "[": ["[]"]}
    return random.choice(extremes.get(_type(value), ['""']))


def _misspelled(random: Random, text: str) -> str:
    while (new := typo(random, text)) == text:
        pass
    return new


def _plain(value: str | None) -> list[str]:
    """The value, if it is one piece of text."""
    found = re.fullmatch(r'\[?"?([^"\n]+)"?\]?', value or "")
    return [found[1]] if found and found[1] not in ("true", "false") else []


def _differing(old: str, new: str) -> list[str]:
    """The old and the new form of the piece of text that changed."""
    before, after = (set(re.findall(r"[\w.:/-]+", it)) for it in (old, new))
    return sorted(it.strip(".") for it in before ^ after)
