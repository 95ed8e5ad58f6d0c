"""A host's firewall, loaded from the file that Debian loads at boot."""

from collections.abc import Callable

from harness.host import Host
from harness.report import Operator, expect, unmentioned

RULES = "/etc/iptables/rules.v4"
HARMLESS = "-A INPUT -p tcp --dport 23 -j DROP"


def drop(port: int, *protocols: str, chain: str = "INPUT") -> list[str]:
    return [f"-A {chain} -p {protocol} --dport {port} -j DROP" for protocol in protocols]


def set_firewall(host: Host, *rules: str) -> None:
    """The first of the rules is on line 3."""
    host.write(RULES, "\n".join(["*filter", HARMLESS, *rules, "COMMIT", ""]))
    host.run("iptables-restore", RULES)


def probes_quietly(server: Host, program: str) -> Callable[[Operator], None]:
    """Claims that nclu connects to a port of the server, and that the server logs no error."""

    def claim(operator: Operator) -> None:
        start = len(server.output(program))
        report = operator.report("doctor")
        expect(not unmentioned(report.body["findings"], ["succeeds"]), "nclu made no connection")
        logged = server.output(program)[start:]
        expect("[WARN]" not in logged and "[ERROR]" not in logged, logged)

    return claim
