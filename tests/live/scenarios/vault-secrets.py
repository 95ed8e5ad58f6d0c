"""A task logs in to Vault, but does not get its secret.

First, both versions of KV work, with the templated policy that `nomad setup vault` writes. Then the
policy, the path and the fields are wrong, one at a time.
"""

from harness.follow import follow
from harness.stages import Broken, Healthy
from kit import vault as kit
from kit.identity import lint, purge
from kit.probes import wait_running
from kit.tasks import wait_event

FOLLOWS = ["template-secret-field-wrong", "template-secret-unreadable"]
BY_HAND = "two templates ask for secrets that only their authors can put right"
CONDA = kit.CONDA
RULE = "template-secret-unreadable"
SECRET, PASSWORD, OLD_PASSWORD = "kv/data/shop/db", "amber-Finch-3094", "cedar-Tulip-7716"


def own_folder(accessor, key="nomad_job_id"):
    return kit.path(f"kv/data/{{{{identity.entity.aliases.{accessor}.metadata.{key}}}}}/*")


def play(cluster):
    server, worker, vault = kit.start(cluster)
    vault.store(SECRET, PASSWORD)
    vault.put("/v1/sys/mounts/old", {"type": "kv"})
    vault.put("/v1/old/data/mail", {"password": OLD_PASSWORD})
    vault.put("/v1/old/cart", {"password": OLD_PASSWORD})
    operator, secrets = vault.operator(), [*vault.secrets, OLD_PASSWORD, "comment-Otter-2210"]
    accessor = vault.get("/v1/sys/auth")["data"][f"{kit.AUTH}/"]["accessor"]
    working = f"# {secrets[-1]}\n" + own_folder(accessor) + kit.path("old/*")

    def broken(mentions, args=("doctor", "--settle=1s"), rule=RULE):
        return Broken(server, args, rule, mentions, env=operator, secrets=secrets)

    def fix(name, password=PASSWORD, check=False):
        args = ("doctor", "--settle=1s")
        follow(vault.admin(server), args=args, blanks={"<ENGINE>": "kv"}, check=check)
        kit.wait_rendered(worker, name, password)

    def waiting(rules, secret, mentions, can_fix=True, check=False):
        vault.set_policy(rules)
        server.submit("shop", kit.reader("shop", secret))
        wait_event(server, "shop", "Missing: vault.read(")
        yield broken(["shop", *mentions])
        if can_fix:
            fix("shop", check=check)
        purge(server, "shop")

    vault.set_policy(working)
    server.submit("shop", kit.reader("shop", "kv/shop/db"))
    server.submit("mail", kit.reader("mail", "old/data/mail", field=".Data.password"))
    for name, password in (("shop", PASSWORD), ("mail", OLD_PASSWORD)):
        kit.wait_rendered(worker, name, password)
        wait_running(server, name)
    yield Healthy(server, env=operator, secrets=secrets)
    draft = lint(server, "cart", kit.reader("cart", SECRET))
    yield broken([SECRET, "kv/data/cart/*"], draft)
    purge(server, "shop", "mail")

    yield from waiting(
        kit.path("kv/shop/*"), "kv/shop/db", [kit.POLICY, "kv/data/shop/*"], check=True
    )
    yield from waiting(kit.path("kv/data/cart/*"), SECRET, [kit.POLICY, SECRET, "kv/data/cart/*"])
    shadowed = kit.path("kv/*") + kit.path("kv/data/shop/*", "list")
    yield from waiting(shadowed, SECRET, ["kv/data/shop/*", "list"])
    yield from waiting(own_folder("auth_jwt_0ld"), SECRET, ["auth_jwt_0ld", accessor])
    vault.store("kv/data/main/db", PASSWORD)
    yield from waiting(own_folder(accessor, "nomad_task"), "kv/data/main/db", ["claim_mappings"])
    yield from waiting(working, "secret/shop/db", ["no secrets engine", "kv"])
    # With the right path, the template would fail on its fields.
    yield from waiting(working, "old/data/cart", ["version 1", "old/cart"], can_fix=False)
    yield from waiting(working, "kv/data/shop/bd", ["no secret"], can_fix=False)
    vault.role(kit.ROLE, token_policies=["nomad-workload"])
    yield from waiting(working, SECRET, ['"nomad-workload"', "does not exist"])

    vault.role(kit.ROLE)
    server.submit("shop", kit.reader("shop", SECRET, field=".Data.password"))
    kit.wait_rendered(worker, "shop", "<no value>")
    wait_running(server, "shop")
    yield broken(["shop", "to .Data.data.KEY"], rule="template-secret-field-wrong")
    fix("shop")
    purge(server, "shop")

    server.submit("cart", kit.reader("cart", "old/cart"))
    wait_event(server, "cart", "nil pointer")
    yield broken(["cart", "to .Data.KEY"], rule="template-secret-field-wrong")
    fix("cart", OLD_PASSWORD, check=True)
