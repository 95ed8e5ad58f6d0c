"""The journal of a host, where a service's output goes. Set CONTAINERS = True."""

from harness.api import wait
from harness.host import Host


def start(host: Host) -> None:
    host.write("/etc/systemd/journald.conf", "[Journal]\nStorage=volatile\nReadKMsg=no\nAudit=\n")
    host.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
    host.start("journald", "/lib/systemd/systemd-journald")
    wait("the journal is open", host.path("/run/log/journal").exists)


def start_logging(host: Host, program: str, *args: str) -> None:
    host.start(program, "systemd-cat", "-t", program, program, *args)
