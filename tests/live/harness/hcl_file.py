"""Finds and changes the keys and blocks of an HCL text, as a person with an editor would."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from textwrap import indent

GAP = re.compile(r"(?:[\s,]+|#.*|//.*|/\*[\s\S]*?\*/)*")
HEADER = re.compile(r'([\w.-]+|"[^"\n]*")((?:[ \t]+"[^"\n]*")*)[ \t]*([=:]?)[ \t]*')
HEREDOC = re.compile(r"<<-?(\w+)\n[\s\S]*?^[ \t]*\1$", re.MULTILINE)
STRING = re.compile(r'"(?:\\.|\$\{[^}\n]*\}|[^"\\\n])*"')


@dataclass
class Item:
    """A key, a block, or the whole text. A key whose value is a map counts as a block."""

    name: str
    labels: Sequence[str]
    start: int
    end: int
    closer: int | None = None  # where the block's closing brace stands
    items: list["Item"] = field(default_factory=list)

    def find(
        self, text: str, name: str, label: str | None = None, index: int | None = None
    ) -> "Item | None":
        def has_label(item: Item) -> bool:
            name_key = item.find(text, "name")
            is_named = name_key and text[name_key.start : name_key.end].endswith(f'"{label}"')
            return label is None or label in item.labels or bool(is_named)

        found = [item for item in self.items if item.name == name and has_label(item)]
        return found[index or 0] if len(found) > (index or 0) else None


def parse(text: str) -> Item:
    items, _ = _body(text, 0)
    return Item("", [], 0, len(text), len(text), items)


def _body(text: str, at: int) -> tuple[list[Item], int]:
    items = []
    while header := HEADER.match(text, at := _skip_gap(text, at)):
        item = Item(header[1].strip('"'), re.findall(r'"([^"]*)"', header[2]), at, header.end())
        if text.startswith("{", item.end):
            item.items, item.closer = _body(text, item.end + 1)
            item.end = item.closer + 1
        else:
            item.end = _value_end(text, item.end)
        items.append(item)
        at = item.end
    return items, at


def _skip_gap(text: str, at: int) -> int:
    gap = GAP.match(text, at)
    return gap.end() if gap else at


def _value_end(text: str, at: int) -> int:
    depth = 0
    while at < len(text) and (depth or text[at] not in "\n,}#"):
        if quoted := HEREDOC.match(text, at) or STRING.match(text, at):
            at = quoted.end()
        else:
            depth += (text[at] in "[{(") - (text[at] in "]})")
            at += 1
    return at


def add(text: str, block: Item, pasted: str) -> str:
    """Adds text at the end of a block."""
    assert block.closer is not None, f"{block.name} is no block"
    if not block.name:
        return f"{text}\n{pasted}\n"
    opener = text.index("{", block.start) + 1
    inside = text[opener : block.closer].strip("\n").rstrip()
    return f"{text[:opener]}\n{inside}\n{indent(pasted, '  ')}\n{text[block.closer :]}"


def merge(text: str, block: Item, pasted: str) -> str:
    """Gives the block's keys the pasted values, and adds the keys and blocks that are missing."""
    for new in parse(pasted).items:
        block = _starting_at(parse(text), block)
        old = block.find(text, new.name, next(iter(new.labels), None))
        source = pasted[new.start : new.end]
        if old and old.closer and new.closer:
            text = merge(text, old, source[source.index("{") + 1 : -1])
        elif old:
            text = text[: old.start] + source + text[old.end :]
        else:
            text = add(text, block, source)
    return text


def _starting_at(outer: Item, wanted: Item) -> Item:
    """The same block, in a text that has changed inside the block."""
    if (outer.name, outer.start) == (wanted.name, wanted.start):
        return outer
    inner = next(item for item in outer.items if item.start <= wanted.start < item.end)
    return _starting_at(inner, wanted)
