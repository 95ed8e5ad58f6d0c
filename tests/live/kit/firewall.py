"""A host's firewall, loaded from the file that Debian loads at boot."""

from harness.host import Host

RULES = "/etc/iptables/rules.v4"
HARMLESS = "-A INPUT -p tcp --dport 23 -j DROP"


def drop(port: int, *protocols: str, chain: str = "INPUT") -> list[str]:
    return [f"-A {chain} -p {protocol} --dport {port} -j DROP" for protocol in protocols]


def set_firewall(host: Host, *rules: str) -> None:
    """The first of the rules is on line 3."""
    host.write(RULES, "\n".join(["*filter", HARMLESS, *rules, "COMMIT", ""]))
    host.run("iptables-restore", RULES)
