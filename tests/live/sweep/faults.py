"""The faults of the sweep: how each is made and undone, and the seeded order of all of them."""

import hashlib
import re
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from operator import itemgetter
from random import Random
from typing import ClassVar

from harness.api import wait
from kit.hcl_lines import parse
from sweep.cluster import Reference
from sweep.files import CONFIG_FILES, HOSTS, JOB_FILES, OBJECTS, ConfigFile
from sweep.mutations import Name, mutations

PROCESSES = {
    "server": ["nomad", "consul", "vault", "registry"],
    "worker": ["nomad", "consul", "dockerd", "containerd"],
}
PORTS = {
    "server": ["4646", "4647", "4648", "5000", "8200", "8300", "8301", "8501"],
    "worker": ["4646", "8000", "8301", "8501", "8502", "20000:32000"],
}
STORED_VALUES = ("consul_key", "vault_secret", "nomad_variable")
TURNS = ("job", "config", "job", "object", "job", "config", "job", "host")


class Refused(Exception):
    """Nomad, Consul or Vault did not accept the change, so the cluster is as it was."""


@dataclass
class Fault:
    kind: ClassVar[str]
    title: str
    host: str  # where the operator is
    names: Sequence[Name]

    @property
    def id(self) -> str:
        return hashlib.sha256(self.title.encode()).hexdigest()[:8]

    def make(self, reference: Reference) -> None:
        raise NotImplementedError

    def undo(self, reference: Reference) -> None:
        raise NotImplementedError


@dataclass
class JobFault(Fault):
    kind = "job"
    job: str
    text: str

    def make(self, reference: Reference) -> None:
        path = f"/v1/job/{self.job}"
        before = reference.nomad.get(path)["Version"]
        try:
            reference.submit(self.job, self.text)
        except RuntimeError as error:
            raise Refused(str(error)) from None
        version = reference.nomad.get(path)["Version"]
        if version == before:
            raise Refused("the job is the same")
        time.sleep(3)
        # If the new version cannot be placed, the old one would hide that from the oracle.
        for alloc in reference.server.allocs(self.job):
            if alloc["JobVersion"] != version:
                reference.nomad.put(f"/v1/allocation/{alloc['ID']}/stop")

    def undo(self, reference: Reference) -> None:
        reference.submit(self.job, JOB_FILES[self.job])


@dataclass
class ConfigFault(Fault):
    kind = "config"
    file: ConfigFile
    text: str

    def make(self, reference: Reference) -> None:
        self._restart_with(reference, self.text)

    def undo(self, reference: Reference) -> None:
        self._restart_with(reference, self.file.text)

    def _restart_with(self, reference: Reference, text: str) -> None:
        host = reference.hosts[self.host]
        host.write(self.file.path, text)
        reference.restart(host, self.file.program)


@dataclass
class ObjectFault(Fault):
    kind = "object"
    text: str

    def make(self, reference: Reference) -> None:
        changed = {(it.key, it.label): it for it in parse(self.text).body}
        for old in parse(OBJECTS).body:
            try:
                if not (new := changed.get((old.key, old.label))):
                    reference.objects.delete(old)
                elif new.text() != old.text():
                    reference.objects.write(new)
            except (OSError, ValueError) as error:
                self.undo(reference)
                raise Refused(str(error)) from None

    def undo(self, reference: Reference) -> None:
        for block in parse(OBJECTS).body:
            reference.objects.write(block)


@dataclass
class ProcessFault(Fault):
    kind = "host"
    program: str
    freezes: bool

    def make(self, reference: Reference) -> None:
        host = reference.hosts[self.host]
        host.signal(self.program, signal.SIGSTOP) if self.freezes else host.stop(self.program)

    def undo(self, reference: Reference) -> None:
        host = reference.hosts[self.host]
        if self.freezes:
            host.signal(self.program, signal.SIGCONT)
        else:
            reference.restart(host, self.program)


@dataclass
class CommandFault(Fault):
    """Two scripts on the host. The programs that read a file only at their start are restarted."""

    kind = "host"
    script: str
    undo_script: str
    restarts: Sequence[str] = ()

    def make(self, reference: Reference) -> None:
        self._run(reference, self.script)

    def undo(self, reference: Reference) -> None:
        self._run(reference, self.undo_script)

    def _run(self, reference: Reference, script: str) -> None:
        host = reference.hosts[self.host]
        for program in self.restarts:
            host.stop(program)
        wait(
            "the script succeeds",
            lambda: not host.run("sh", "-ec", script, check=False).returncode,
            5,
        )
        for program in self.restarts:
            reference.restart(host, program)


def all_faults(seed: int) -> Iterator[Fault]:
    for job, text in JOB_FILES.items():
        for it in mutations(text, f"{seed} {job}"):
            yield JobFault(f"{it.place}: {it.change}", "server", it.names, job, it.text)
    for file in CONFIG_FILES:
        for it in mutations(file.text, f"{seed} {file.host} {file.path}"):
            title = f"{file.host} {file.path} {it.place}: {it.change}"
            yield ConfigFault(title, file.host, it.names, file, it.text)
    yield from _object_faults(seed)
    for host in HOSTS:
        yield from _process_faults(host)
        yield from _port_faults(host)
        yield from _path_faults(host)


def half(seed: int, number: int) -> list[Fault]:
    """The first or the second half of the faults, in an order in which the kinds take turns."""
    drawn = {it.id: (Random(f"{seed} {it.id}").randrange(1 << 32), it) for it in all_faults(seed)}
    faults = [it for lot, it in sorted(drawn.values(), key=itemgetter(0)) if lot % 2 == number - 1]
    queues = {kind: [it for it in faults if it.kind == kind] for kind in TURNS}
    turns = cycle(TURNS)
    ordered = []
    while any(queues.values()):
        if queue := queues[next(turns)]:
            ordered.append(queue.pop())
    return ordered


def _object_faults(seed: int) -> Iterator[Fault]:
    blocks = {f"{it.key} {it.label}": it for it in parse(OBJECTS).body}
    for it in mutations(OBJECTS, f"{seed} objects"):
        title = next(title for title in blocks if f"{it.place}/".startswith(f"{title}/"))
        block, is_whole = blocks[title], it.place == title
        # What a stored value means is the application's business, so those are only removed.
        if it.change == "dropped" or not (is_whole or block.key in STORED_VALUES):
            kind = block.key.split("_")[1:]
            is_named = block.key not in ("consul_token", "consul_binding_rule", "consul_intention")
            names = [[block.label or ""] if is_named else kind, *it.names]
            yield ObjectFault(f"{it.place}: {it.change}", "server", names, it.text)


def _process_faults(host: str) -> Iterator[Fault]:
    for program in PROCESSES[host.split("-")[0]]:
        names = [["docker"], [program]] if program == "dockerd" else [[program]]
        yield ProcessFault(f"{host} {program}: killed", host, names, program, False)
        yield ProcessFault(f"{host} {program}: frozen", host, names, program, True)


def _port_faults(host: str) -> Iterator[Fault]:
    is_worker = host != "server"
    chains = {"INPUT": PORTS[host.split("-")[0]], "OUTPUT": PORTS["server"] if is_worker else []}
    for chain, ports in chains.items():
        for port in ports:
            for action in ("DROP", "REJECT"):
                rules = [f"{chain} -p {it} --dport {port} -j {action}" for it in ("tcp", "udp")]
                add, remove = ("\n".join(f"iptables -{to} {it}" for it in rules) for to in "ID")
                names = [["firewall"], ["iptables"], [port]]
                yield CommandFault(f"{host} {chain} {port}: {action}", host, names, add, remove)


def _path_faults(host: str) -> Iterator[Fault]:
    """For each file and folder that a config file names, and those that the jobs use."""
    of_jobs = [] if host == "server" else ["/srv/bin", "/srv/reports"]
    readers: dict[str, set[str]] = {path: set() for path in of_jobs}
    for file in (it for it in CONFIG_FILES if it.host == host):
        for path in [file.path, *re.findall(r'"(?:unix://)?(/[^"]+)"', file.text)]:
            readers.setdefault(path, set()).add(file.program)
    for path, programs in readers.items():
        kept = (
            f"/{path.split('/')[1]}/kept"  # on the same file system, and out of the agent's sight
        )
        away, back = f"mv {path} {kept}", f"rm -rf {path}; mv {kept} {path}"
        scripts = {"removed": (away, back)}
        if "." in path:
            scripts["emptied"] = (f"{away}; touch {path}", back)
            scripts["renamed"] = (f"mv {path} {path}.bak", f"mv {path}.bak {path}")
        else:
            scripts["read-only"] = (
                f"mount --rbind {path} {path}; mount -o remount,bind,ro {path}",
                f"umount -l {path}",
            )
        for change, (script, undo) in scripts.items():
            title = f"{host} {path}: {change}"
            yield CommandFault(title, host, [[path]], script, undo, sorted(programs))
