"""Vault is sealed, and then stopped: first under a running task, then a new task cannot start.

The running task lives on what it has read, and Nomad records nothing. The operator has no Vault
token. A Vault that only the operator's host cannot reach is no fault.
"""

from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import vault as kit
from kit.identity import purge
from kit.probes import wait_running
from kit.tasks import wait_event

CONDA = kit.CONDA
FOLLOWS = ["vault-unavailable"]
RULE = "vault-unavailable"
SECRET, PASSWORD = "kv/data/shop/db", "slate-Heron-5821"


def play(cluster):
    server, worker, vault = kit.start(cluster)
    vault.set_policy(kit.path(SECRET))
    vault.store(SECRET, PASSWORD)
    server.submit("shop", kit.reader("shop", SECRET))
    wait_running(server, "shop")
    yield Healthy(server, secrets=vault.secrets)

    laptop = cluster.host("laptop")
    laptop.env["NOMAD_ADDR"] = server.nomad.url
    server.run(*f"iptables -A INPUT -s {laptop.ip} -p tcp --dport 8200 -j REJECT".split())
    yield Healthy(laptop, secrets=vault.secrets)

    def broken(host, *mentions):
        return Broken(host, rule=RULE, mentions=[vault.url, *mentions], secrets=vault.secrets)

    vault.restart()
    yield broken(server, "shop", "sealed")
    server.submit("invoices", kit.reader("invoices", SECRET))
    wait_event(server, "invoices", "Vault is sealed")
    yield broken(server, "shop", "invoices", "sealed")
    purge(server, "invoices")

    server.stop("vault")
    yield broken(worker, "shop", "cannot be reached")
    server.submit("invoices", kit.reader("invoices", SECRET))
    wait_event(server, "invoices", "connection refused")
    yield broken(laptop, "invoices", "cannot be reached")
    purge(server, "invoices")

    follow(worker, blanks={"<UNSEAL_KEY>": vault.key})
    assert not vault.get("/v1/sys/seal-status")["sealed"]
    yield Healthy(worker, secrets=vault.secrets)
