"""A throwaway machine that runs real agents.

It has its own network, process, mount and hostname namespaces, a private /etc and /run, and one
link to the cluster's bridge.
"""

import os
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from textwrap import dedent
from typing import Any, ClassVar

from harness import cgroups
from harness.api import Api, wait
from harness.programs import SYSTEM_PATH

STATE = Path("/run/hosts")
JOBS = "/etc/jobs"
BRIDGE, GATEWAY = "bridge0", "10.0.0.1"
TOOLS = Path("/opt/tools")  # fixed, so that no recording names a real directory
ENV = {
    "PATH": f"{TOOLS}/bin:{SYSTEM_PATH}",
    "PYTHONPATH": f"{TOOLS}/python",
    "PYTHONDONTWRITEBYTECODE": "1",
    "HOME": "/run",
    "CHECKPOINT_DISABLE": "1",
}

# Every agent loads its base file first. It keeps them from probing cloud metadata, update servers
# and Docker.
NOMAD_BASE_FILE, CONSUL_BASE_FILE = "/etc/defaults/nomad.hcl", "/etc/defaults/consul.hcl"
NOMAD_BASE = """
    data_dir             = "/run/nomad"
    disable_update_check = true

    client {
      cpu_total_compute = 4000
      memory_total_mb   = 4096
      cni_path          = "/usr/lib/cni"

      options = {
        "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean"
        "driver.allowlist"     = "raw_exec"
      }
    }

    plugin "raw_exec" {
      config {
        enabled = true
      }
    }
"""
# For hosts that run containers. The default chroot would copy gigabytes into each exec task.
NOMAD_CONTAINERS = NOMAD_BASE.replace('= "raw_exec"', '= "raw_exec,exec,docker"').replace(
    "      options = {",
    '      chroot_env = { "/bin/busybox" = "/bin/busybox" }\n\n      options = {',
)
CONSUL_BASE = """
    data_dir             = "/run/consul"
    disable_update_check = true

    performance {
      raft_multiplier = 1
    }
"""
HOST_INIT = """
    set -e
    hostname "$1"
    mount -t overlay overlay -o "lowerdir=/etc,upperdir=$2/etc,workdir=$2/work" /etc
    umount -l /sys && mount -t sysfs sysfs /sys  # leaves the machine's cgroups out of reach
    eval "$3"
    mount -t tmpfs tmpfs /run
    mkdir -p /var/lib/cni && mount -t tmpfs tmpfs /var/lib/cni
    echo "nameserver 127.0.0.1" >/etc/resolv.conf
    ip link set lo up
    echo ready
    while :; do sleep 3600 & wait; done
"""


def sh(*argv: str | Path) -> None:
    subprocess.run(argv, check=True)


class Host:
    """One machine. `env` is the environment of an operator's shell on the machine."""

    all: ClassVar[list["Host"]] = []

    def __init__(self, name: str, ip: str, nic: str, containers: bool = False) -> None:
        self.name, self.ip, self.env = name, ip, dict(ENV)
        self.nomad = Api(f"http://{ip}:4646")
        self.consul = Api(f"http://{ip}:8500")
        self._state = STATE / name
        self._daemons: dict[str, subprocess.Popen[bytes]] = {}
        self._commands: dict[str, Sequence[str]] = {}
        self._join = cgroups.join(cgroups.create(f"host-{name}")) if containers else []
        self._pid = self._boot()
        self._connect(nic)
        self.write(NOMAD_BASE_FILE, NOMAD_CONTAINERS if containers else NOMAD_BASE)
        self.write(CONSUL_BASE_FILE, CONSUL_BASE)
        Host.all.append(self)

    def _boot(self) -> str:
        for folder in ("etc", "work"):
            (self._state / folder).mkdir(parents=True)
        isolate = ["unshare", "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc"]
        script = ["bash", "-c", HOST_INIT, "init", self.name, str(self._state)]
        if self._join:
            isolate = [*self._join, *isolate, "--cgroup"]
            script.append(cgroups.mounts())
        init = subprocess.Popen([*isolate, *script], stdout=subprocess.PIPE, env=self.env)
        if not (init.stdout and init.stdout.readline()):
            raise RuntimeError(f"host {self.name} did not boot")
        return subprocess.check_output(["pgrep", "-P", str(init.pid)], text=True).strip()

    def _connect(self, nic: str) -> None:
        link = f"host{self.ip.rsplit('.', 1)[1]}"
        sh("ip", "link", "add", link, "type", "veth", "peer", "name", nic, "netns", self._pid)
        sh("ip", "link", "set", link, "master", BRIDGE, "up")
        self.run("ip", "addr", "add", f"{self.ip}/24", "dev", nic)
        self.run("ip", "link", "set", nic, "up")
        self.run("ip", "route", "add", "default", "via", GATEWAY)

    def add_nic(self, name: str, cidr: str) -> None:
        """Adds an interface that has an address but is connected to nothing."""
        self.run("ip", "link", "add", name, "type", "bridge")
        self.run("ip", "addr", "add", cidr, "dev", name)
        self.run("ip", "link", "set", name, "up")

    def shut_out(self, other: "Host") -> None:
        """Drops what the other host sends to the agents' HTTP ports, as a firewall does."""
        for port in ("4646", "8500"):
            self.run(*f"iptables -A INPUT -s {other.ip} -p tcp --dport {port} -j DROP".split())

    def path(self, inside: str) -> Path:
        """The path at which a file of this host can be reached from outside the host."""
        return Path(f"/proc/{self._pid}/root{inside}")

    def write(self, inside: str, text: str) -> None:
        """Writes a file under the host's private /etc or /run."""
        assert inside.startswith(("/etc/", "/run/")), "other folders are the real machine's"
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(dedent(text).lstrip("\n"))

    def enter(self) -> list[str]:
        """The command prefix that runs a program on this host."""
        enter = ["nsenter", "-t", self._pid, "--net", "--mount", "--uts", "--pid"]
        return [*self._join, *enter, "--cgroup"] if self._join else enter

    def run(self, *argv: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        done = subprocess.run([*self.enter(), *argv], env=self.env, capture_output=True, text=True)
        if check and done.returncode:
            raise RuntimeError(f"{self.name}: {' '.join(argv)}\n{done.stdout}{done.stderr}")
        return done

    def start(self, name: str, *argv: str) -> None:
        """Starts a daemon, after stopping any earlier daemon with this name.

        As under a service manager, the daemon inherits nothing from the operator's shell.
        """
        self.stop(name)
        self._commands[name] = argv
        with open(self._state / f"{name}.log", "ab") as log:
            self._daemons[name] = subprocess.Popen(
                [*self.enter(), *argv],
                env=ENV,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self, name: str) -> None:
        """Kills a daemon as a crash would, so an agent does not leave its cluster gracefully."""
        if (daemon := self._daemons.pop(name, None)) and daemon.poll() is None:
            os.killpg(daemon.pid, signal.SIGKILL)
            daemon.wait()
            time.sleep(0.3)  # until its ports are free

    def has_started(self, name: str) -> bool:
        return name in self._commands

    def is_running(self, name: str) -> bool:
        return name in self._daemons and self._daemons[name].poll() is None

    def restart(self, name: str) -> None:
        """Starts a daemon as it was started last, and returns when it listens or has failed."""
        self.start(name, *self._commands[name])
        # Nomad opens its HTTP port last, and its executors listen under the same name.
        wanted = ":4646 " if name == "nomad" else f'"{name}"'
        deadline = time.monotonic() + 40
        while self.is_running(name) and time.monotonic() < deadline:
            time.sleep(0.5)
            if wanted in self.run("ss", "-nltxup").stdout:
                time.sleep(2)  # an agent opens its ports one after another
                return

    def output(self, name: str) -> str:
        """All that the daemons with this name have printed."""
        log = self._state / f"{name}.log"
        return log.read_text() if log.exists() else ""

    def signal(self, name: str, number: int) -> None:
        os.killpg(self._daemons[name].pid, number)

    def start_nomad(self, flags: Sequence[str] = ("-config=/etc/nomad.d",)) -> None:
        self.start("nomad", "nomad", "agent", f"-config={NOMAD_BASE_FILE}", *flags)

    def start_consul(self, flags: Sequence[str] = ("-config-dir=/etc/consul.d",)) -> None:
        self.start("consul", "consul", "agent", f"-config-file={CONSUL_BASE_FILE}", *flags)

    def submit(self, name: str, jobspec: str) -> None:
        """Saves a job as /etc/jobs/NAME.nomad.hcl and runs it."""
        self.write(f"{JOBS}/{name}.nomad.hcl", jobspec)
        self.run("nomad", "job", "run", "-detach", f"{JOBS}/{name}.nomad.hcl")

    def allocs(self, job: str, status: str = "running") -> list[Any]:
        found = self.nomad.get(f"/v1/job/{job}/allocations")
        return [a for a in found if a["ClientStatus"] == status and a["DesiredStatus"] == "run"]

    def wait_nodes(self, count: int) -> None:
        def ready() -> bool:
            return sum(n["Status"] == "ready" for n in self.nomad.get("/v1/nodes")) == count

        wait(f"{count} Nomad nodes are ready", ready)
