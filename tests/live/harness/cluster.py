"""Hosts on a bridge with no uplink, so that no traffic from an agent leaves the machine."""

import shutil
import subprocess
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from harness import cgroups
from harness.host import BRIDGE, GATEWAY, STATE, TOOLS, Host, sh
from harness.programs import LIVE, PYTHON_PACKAGES

INSIDE = "--inside"


def run_isolated(*args: str, containers: bool = False) -> int:
    """Runs this script again with `--inside ARGS`, in namespaces that end with the script."""
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    tied = ["setpriv", "--pdeathsig", "KILL"]  # otherwise the agents would outlive a killed run
    again = [sys.executable, sys.argv[0], INSIDE, *args]
    with ExitStack() as stack:
        join = stack.enter_context(cgroups.temporary()) if containers else []
        return subprocess.run([*join, *tied, *unshare, *again]).returncode


class Cluster:
    """The hosts, with addresses from 10.0.0.2. Create a cluster only under `run_isolated`."""

    def __init__(self, nclu: Path, agents: Sequence[Path], containers: bool = False) -> None:
        self.hosts = Host.all
        self._containers = containers
        _mount_tools(nclu, agents)
        sh("mount", "-t", "tmpfs", "tmpfs", "/run")
        sh("ip", "link", "set", "lo", "up")
        sh("ip", "link", "add", BRIDGE, "type", "bridge")
        sh("ip", "addr", "add", f"{GATEWAY}/24", "dev", BRIDGE)
        sh("ip", "link", "set", BRIDGE, "up")

    def host(self, name: str, nic: str = "eth0") -> Host:
        return Host(name, f"10.0.0.{len(self.hosts) + 2}", nic, self._containers)

    def log_tails(self, lines: int = 15) -> str:
        return "\n".join(
            f"--- {log.parent.name} {log.name}\n" + "\n".join(log.read_text().splitlines()[-lines:])
            for log in sorted(STATE.glob("*/*.log"))
        )


def _mount_tools(nclu: Path, agents: Sequence[Path]) -> None:
    TOOLS.mkdir(parents=True, exist_ok=True)
    sh("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", TOOLS)
    programs = TOOLS / "bin"
    programs.mkdir()
    # Copied, so that a build or a checkout does not change a scenario that is playing.
    shutil.copy(nclu, programs / "nclu")
    shutil.copytree(LIVE / "standins", TOOLS / "standins")
    (programs / "python3").symlink_to(Path(sys.executable).resolve())
    (TOOLS / "python").symlink_to(PYTHON_PACKAGES)
    for agent in agents:
        (programs / agent.name).touch()
        sh("mount", "--bind", agent, programs / agent.name)
