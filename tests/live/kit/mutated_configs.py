"""Sound agent configurations, and changes to one key or value that know nothing of the key.

A file in `sound_configs/` has one key, block header or closing brace on each line, and values in
JSON. A line that ends in `# since X.Y` is left out for an older agent.
"""

import json
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from typing import Any

FOLDER = Path(__file__).parent / "sound_configs"
NUMBERS = [0, -1, 1, 70000, 2**40, 1.5]
WORDS = ["", "bogus", "two words", "a.b", "*", "7d", "30", "-5s", "0s", "10.0.0.999", "0.0.0.0"]
WORDS += ["127.0.0.1:80", "::1", "10.0.0.0/33"]
TYPES = ["yes", "1", 1, True, ["a"], ["a", "b"], [], [1]]
MADE_UP = ["environment", "enable", "settings", "replicas"]
# Keys that some releases have and others do not, with the block that has them.
OF_SOME_RELEASES: dict[str, list[tuple[str, str, Any]]] = {
    "nomad": [
        ("", "log_include_location", True),
        ("client", "default_ineligible", True),
        ("client", "node_max_allocs", 50),
        ("client", "alloc_mounts_dir", "/run/agent/mounts"),
        ("consul", "allow_unauthenticated", True),
        ("server", "job_max_count", 100),
        ("server", "plan_apply_pipeline", 2),
        ("tls", "tls_prefer_server_cipher_suites", True),
    ],
    "consul": [
        ("", "auto_reload_config", True),
        ("", "use_streaming_backend", True),
        ("", "acl_enforce_version_8", False),
        ("acl", "disabled_ttl", "30s"),
        ("connect", "enable_serverless_plugin", True),
        ("http_config", "read_timeout", "30s"),
        ("ports", "grpc_tls", 8503),
        ("service", "namespace", "default"),
    ],
}


@dataclass(eq=False)
class Entry:
    """A key with a value, or a block with entries."""

    key: str
    labels: list[str] = field(default_factory=list)
    value: Any = None
    entries: list["Entry"] | None = None

    def walk(self) -> Iterator[tuple[list["Entry"], "Entry"]]:
        """Each entry below this one, with the list that holds the entry."""
        for entry in self.entries or []:
            yield self.entries or [], entry
            yield from entry.walk()


def sound_config(name: str, version: tuple[int, ...]) -> Entry:
    open_blocks = [Entry("", entries=[])]
    for line in (FOLDER / f"{name}.hcl").read_text().splitlines():
        text, _, since = (part.strip() for part in line.partition("# since"))
        if text == "}":
            open_blocks.pop()
            continue
        if text.endswith("{"):
            key, *labels = text.replace('"', "").split()[:-1]
            entry = Entry(key, labels, entries=[])
        else:
            key, value = text.split(" = ", 1)
            entry = Entry(key, value=json.loads(value))
        siblings = open_blocks[-1].entries
        if siblings is not None and version >= tuple(map(int, (since or "0").split("."))):
            siblings.append(entry)
        if entry.entries is not None:
            open_blocks.append(entry)
    return open_blocks[0]


def as_hcl(block: Entry, indent: str = "") -> str:
    lines = []
    for entry in block.entries or []:
        head = indent + " ".join([entry.key, *map(json.dumps, entry.labels)])
        if entry.entries is None:
            lines.append(f"{head} = {json.dumps(entry.value)}\n")
        else:
            lines.append(f"{head} {{\n{as_hcl(entry, indent + '  ')}{indent}}}\n")
    return "".join(lines)


def as_json(block: Entry, indent: str = "") -> str:
    """Each block is a list of one object, which both agents read. A key may occur twice."""
    members = []
    for entry in block.entries or []:
        if entry.entries is None:
            value = json.dumps(entry.value)
        else:
            value = f"[{as_json(entry, indent + '  ')}]"
        for label in reversed(entry.labels):
            value = f"[{{{json.dumps(label)}: {value}}}]"
        members.append(f"{indent}  {json.dumps(entry.key)}: {value}")
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


@dataclass
class Site:
    """The entry to change, in its file."""

    random: Random
    product: str
    root: Entry
    siblings: list[Entry]
    entry: Entry


def _misspell(site: Site) -> None:
    key = site.entry.key
    at = site.random.randrange(len(key))
    site.entry.key = site.random.choice([key[:at] + key[at + 1 :], key[: at + 1] + key[at:]])


def _rename(site: Site) -> None:
    site.entry.key = site.random.choice(MADE_UP)


def _delete(site: Site) -> None:
    site.siblings.remove(site.entry)


def _duplicate(site: Site) -> None:
    site.siblings.insert(site.siblings.index(site.entry), deepcopy(site.entry))


def _move(site: Site) -> None:
    site.siblings.remove(site.entry)
    blocks = [site.root, *(entry for _, entry in site.root.walk())]
    site.random.choice([b.entries for b in blocks if b.entries is not None]).append(site.entry)


def _retype(site: Site) -> None:
    entry = site.entry
    if entry.entries is None and site.random.random() < 0.2:
        entry.entries = [Entry("value", value=entry.value)]
    else:
        entry.value, entry.entries, entry.labels = site.random.choice(TYPES), None, []


def _other_value(random: Random, value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, list):
        return [_other_value(random, value[0])]
    return random.choice(WORDS if isinstance(value, str) else NUMBERS)


def _change_value(site: Site) -> None:
    entry = site.entry
    if entry.entries is None:
        entry.value = _other_value(site.random, entry.value)
    elif site.random.random() < 0.5:
        entry.entries = []
    else:
        entry.labels = [] if entry.labels else ["main"]


def _add_key_of_some_releases(site: Site) -> None:
    blocks = {"": site.root} | {entry.key: entry for entry in site.root.entries or []}
    known = [each for each in OF_SOME_RELEASES[site.product] if each[0] in blocks]
    block, key, value = site.random.choice(known)
    (blocks[block].entries or []).append(Entry(key, value=value))


# Values get the most weight, because a wrong key is the easiest fault to catch.
WEIGHTS: dict[Callable[[Site], None], int] = {
    _misspell: 2,
    _rename: 1,
    _delete: 2,
    _duplicate: 2,
    _move: 2,
    _retype: 3,
    _change_value: 7,
    _add_key_of_some_releases: 1,
}


def mutated(random: Random, product: str, sound: Entry) -> tuple[Entry, str]:
    """A copy with one change, and a description of the change."""
    root = deepcopy(sound)
    siblings, entry = random.choice(list(root.walk()))
    key = entry.key
    (change,) = random.choices(list(WEIGHTS), list(WEIGHTS.values()))
    change(Site(random, product, root, siblings, entry))
    return root, f"{change.__name__[1:]} {key}: {entry.key} {entry.labels} {entry.value!r}"
