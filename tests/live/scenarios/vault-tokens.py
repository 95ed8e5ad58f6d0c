"""Running tasks lose their Vault tokens, and Nomad records nothing.

In turn: one token is revoked, all are revoked, and tokens that Nomad does not renew expire. Tokens
that reach their maximum TTL, and batch tokens that no template keeps using, are no fault. No secret
or token in Vault reaches any output, even with a root token.
"""

import time

from harness.api import wait
from harness.follow import follow
from harness.report import expect, unmentioned
from harness.stages import Broken, Claim, Healthy
from kit import vault as kit
from kit.identity import lint, purge
from kit.probes import wait_running

FOLLOWS = ["vault-token-lost", "vault-token-not-renewed"]
CONDA = kit.CONDA
LOST, NOT_RENEWED = "vault-token-lost", "vault-token-not-renewed"
SECRET, PASSWORD = "kv/data/shop/db", "birch-Plover-4172"
LEASES = f"auth/{kit.AUTH}/login"
COMMANDS = ["doctor --notes --logs always", "why shop", "template", "lint /etc/jobs/shop.nomad.hcl"]


def sees_everything(operator):
    report = operator.report("doctor")
    report.expect_no_problem()
    expect(not report.body["not_checked"], f"not checked: {report.body['not_checked']}")


def lists_gap(*mentions):
    def test(operator):
        report = operator.report("doctor", "--strict")
        gaps = report.body["not_checked"]
        expect(not unmentioned(gaps, ["Vault tokens", *mentions]), f"not checked: {gaps}")
        report.expect_code(0)

    return test


def shows_no_secret(operator):
    for command in COMMANDS:
        for form in ("text", "json"):
            done = operator.nclu(*command.split(), "-v", "--format", form)
            expect(done.returncode == 0, f"{command}: {done.stdout}{done.stderr}")
    expect(LEASES in operator.snapshot(), "the snapshot did not read Vault")


def play(cluster):
    server, worker, vault = kit.start(cluster)
    vault.set_policy(kit.path(SECRET))
    vault.store(SECRET, PASSWORD)
    operator, secrets = vault.operator(), vault.secrets

    def start(name, *settings, options=""):
        server.submit(name, kit.reader(name, SECRET, *settings, options=options))
        kit.wait_rendered(worker, name, PASSWORD)
        wait_running(server, name)
        secrets.append(kit.task_token(worker, name))
        return secrets[-1]

    def wait_token(name):
        wait(f"{name} has a token", lambda: vault.accepts(kit.task_token(worker, name)))

    def broken(rule, mentions, args=("doctor",), env=operator):
        return Broken(server, args, rule, mentions, env=env, secrets=secrets)

    shop, _ = start("shop"), start("cart")
    vault.role("brief", token_type="batch", token_period=0, token_ttl="20s")
    start("mail", 'role = "brief"', options="once = true")
    secrets += vault.get(f"/v1/sys/leases/lookup/{LEASES}?list=true")["data"]["keys"]
    secrets += vault.get("/v1/auth/token/accessors?list=true")["data"]["keys"]
    yield Claim(server, sees_everything, env=operator, secrets=secrets)
    root = operator | {"VAULT_TOKEN": vault.token}
    yield Claim(server, shows_no_secret, env=root, secrets=secrets)

    vault.put("/v1/auth/token/revoke", {"token": shop})
    yield broken(LOST, ["shop", "cart", "1 token for 2 running tasks"])
    yield Claim(server, lists_gap("nclu policy vault"), secrets=secrets)
    without_sudo = vault.get("/v1/sys/policies/acl/nclu")["data"]["policy"].replace(', "sudo"', "")
    vault.set_policy(without_sudo, "nclu")
    yield Claim(server, lists_gap("sudo"), env=operator, secrets=secrets)
    vault.operator()

    vault.put(f"/v1/sys/leases/revoke-prefix/{LEASES}", {"sync": True})
    yield broken(LOST, ["shop", "cart", kit.AUTH, "nomad alloc stop"])
    follow(vault.admin(server))
    for name in ("shop", "cart"):
        wait_token(name)
    purge(server, "shop", "cart")

    vault.role("capped", token_explicit_max_ttl="20s")
    first = start("shop", 'role = "capped"', 'change_mode = "noop"')
    wait("Nomad has logged in again", lambda: kit.task_token(worker, "shop") != first)
    yield Healthy(server, env=operator, secrets=secrets)
    purge(server, "shop")

    batch = start("cart", 'role = "brief"')
    yield broken(NOT_RENEWED, ["cart", "token_type", '"brief"', "20 s"])
    time.sleep(21)
    assert not vault.accepts(batch)
    yield broken(NOT_RENEWED, ["cart", "has expired"])
    follow(vault.admin(server))
    wait_token("cart")
    purge(server, "cart")

    draft = lint(server, "cart", kit.reader("cart", SECRET, "allow_token_expiration = true"))
    yield broken(NOT_RENEWED, ["allow_token_expiration"], draft, env={})
    follow(server, args=draft)

    # A stopped task's token stays in Vault, so the count proves nothing.
    start("cart")
    purge(server, "cart")
    start("shop")
    yield Claim(server, lists_gap("stopped tasks"), env=operator, secrets=secrets)
