"""Fresh control groups for the hosts that run containers.

The runner makes a child of each group that it was started in, and touches nothing above those. A
host sees its own group as the root, so Docker and Nomad cannot reach any other group either.
"""

import shlex
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path("/sys/fs/cgroup")


def _own() -> Iterator[tuple[str, str, str]]:
    """For each hierarchy: its folder's name, its controllers, and this process's group."""
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        name = controllers.removeprefix("name=") or "unified"
        if (ROOT / name / "cgroup.procs").exists():
            yield name, controllers, group.lstrip("/")


def available() -> bool:
    """Whether the machine has version 1. In version 2, the parent group would have to change."""
    return {"memory", "cpuset", "devices"} <= {name for name, _, _ in _own()}


def create(child: str) -> list[Path]:
    folders = [ROOT / name / group / child for name, _, group in _own()]
    for folder in folders:
        folder.mkdir()
        for file in ("cpuset.cpus", "cpuset.mems"):  # no process can join while these are empty
            if (folder / file).exists():
                (folder / file).write_text((folder.parent / file).read_text())
    return folders


def join(folders: Sequence[Path]) -> list[str]:
    """The command prefix that runs a program in these groups."""
    moves = [f"echo $$ >{shlex.quote(str(folder))}/cgroup.procs" for folder in folders]
    return ["sh", "-c", " && ".join([*moves, 'exec "$@"']), "join"]


def mounts() -> str:
    """A script that mounts the hierarchies, for use in a new cgroup namespace."""
    lines = [f"mount -t tmpfs tmpfs {ROOT}"]
    for name, controllers, _ in _own():
        kind = f"cgroup -o {controllers}" if controllers else "cgroup2"
        lines.append(f"mkdir {ROOT / name}; mount -t {kind} cgroup {ROOT / name}")
    return "\n".join(lines)


@contextmanager
def temporary() -> Iterator[list[str]]:
    """The prefix that runs a program in fresh groups, which are removed with their children."""
    child = f"nclu-live-{uuid.uuid4().hex[:12]}"
    try:
        yield join(create(child))
    finally:
        for name, _, group in _own():
            _remove(ROOT / name / group / child)


def _remove(top: Path) -> None:
    deadline = time.monotonic() + 20  # a group is busy until its last process has been reaped
    while top.exists():
        with suppress(OSError):
            for folder in [*sorted(top.glob("*/**"), reverse=True), top]:
                folder.rmdir()
            return
        if time.monotonic() > deadline:
            raise TimeoutError(f"{top} is still in use")
        time.sleep(0.2)
