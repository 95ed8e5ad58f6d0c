"""Finds and loads scenario files."""

import runpy
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from harness import cgroups, programs
from harness.cluster import Cluster
from harness.stages import Stage

SCENARIOS = programs.LIVE / "scenarios"
FIXTURES = programs.REPOSITORY / "tests" / "fixtures"


def names() -> list[str]:
    return sorted(file.stem for file in SCENARIOS.glob("*.py"))


class Scenario:
    """A file with a `play(cluster)` that yields stages.

    It may set `NOMAD` to the version it needs, `CONTAINERS = True` for the drivers `docker` and
    `exec`, `CONDA` to the names and versions of further programs, such as Vault, and `DEBIAN` to
    further packages, each with a program that it installs.

    `FOLLOWS` lists the rules whose fixes it follows. `BY_HAND` says why it fixes a fault itself.

    A scenario is given by its name in `scenarios/`, or by its path. `NAME@VERSION` plays it on
    another version of Nomad.
    """

    def __init__(self, spec: str) -> None:
        name, _, version = spec.partition("@")
        file = Path(name) if name.endswith(".py") else SCENARIOS / f"{name}.py"
        module = runpy.run_path(str(file))
        self.spec = spec
        self.name = file.stem + (f"@{version}" if version else "")
        self.summary: str = module["__doc__"].splitlines()[0]
        self.nomad: str = version or module.get("NOMAD", programs.NOMAD_LATEST)
        self.containers: bool = module.get("CONTAINERS", False)
        self.conda: Sequence[tuple[str, str]] = module.get("CONDA", [])
        self.older_nomad: str = module.get("OLDER_NOMAD", "")
        self.debian: Mapping[str, str] = module.get("DEBIAN", {})
        self.follows: set[str] = set(module.get("FOLLOWS", []))
        self.by_hand: str = module.get("BY_HAND", "")
        self.play: Callable[[Cluster], Iterator[Stage]] = module["play"]

    def obstacle(self) -> str | None:
        """Why this machine cannot play the scenario, or None if it can."""
        if self.containers and not cgroups.available():
            return "it runs containers, for which the runner needs cgroups version 1"
        return None

    def install(self) -> list[Path]:
        """Installs what is missing, and returns the programs that go on the hosts' PATH."""
        if self.containers:
            programs.install_packages(programs.CONTAINER_PACKAGES)
        programs.install_packages(self.debian)
        further = [programs.from_conda(name, version) for name, version in self.conda]
        further += [programs.older_nomad(self.older_nomad)] if self.older_nomad else []
        return [*programs.agents(self.nomad), *further]

    def recording(self, stage: int) -> Path:
        """Where the snapshot of a stage is kept."""
        if self.name == "demo":
            return programs.REPOSITORY / "src" / "demo.json"
        return FIXTURES / f"{self.name}-{stage}.json"
