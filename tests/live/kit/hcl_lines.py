"""HCL files with one key to a line, as a tree that can be changed and written again."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from random import Random

LINE = re.compile(r'(\w+)(?: "(.*)")? *(?:= (.*?)|(\{\}?))(?: # (.*))?')
HEREDOC = "<<-EOT"


@dataclass(eq=False)
class Entry:
    """An attribute if it has a `value`, and otherwise a block."""

    key: str
    label: str | None = None
    value: str | None = None
    body: list["Entry"] = field(default_factory=list)
    comment: str = ""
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


def parse(text: str) -> Entry:
    open_blocks = [Entry("file")]
    lines = filter(None, map(str.strip, text.splitlines()))
    for line in lines:
        if line == "}":
            open_blocks.pop()
            continue
        found = LINE.fullmatch(line)
        assert found, line
        key, label, value, brace, comment = found.groups()
        if value == HEREDOC:
            value = "\n".join([value, *takewhile(lambda it: it != "EOT", lines), "EOT"])
        entry = Entry(key, label, value, comment=comment or "")
        open_blocks[-1].body.append(entry)
        if brace == "{":
            open_blocks.append(entry)
    return open_blocks[0]


def typo(random: Random, text: str) -> str:
    """Drops, doubles or replaces one letter or digit."""
    at = random.choice([at for at, character in enumerate(text) if character.isalnum()] or [0])
    return text[:at] + random.choice(["", text[at] * 2, "x", "7"]) + text[at + 1 :]
