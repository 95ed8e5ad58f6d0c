"""Artifacts that cannot be downloaded, templates that cannot be read, and a misplaced key."""

from hashlib import sha256

from harness.api import wait
from harness.follow import WORKING_FOLDER
from kit import agents, releases
from kit.failing import Case, broken, mended, submit
from kit.hcl import block
from kit.jobs import IDLE, template
from kit.probes import wait_running

FOLLOWS = ["task-artifact-failed", "task-config-invalid", "task-template-unreadable"]
ARTIFACT, TEMPLATE = "task-artifact-failed", "task-template-unreadable"
KEY_LINES = ["Zk3vQm8xTr5bWn2cLp7dHs4gYa9e", "Uj6fNx1qBv0tKc8wRm3zEo5hGd2s"]


def downloading(source, *settings):
    return IDLE + block("artifact", f'source = "{source}"', *settings)


def checksum(content):
    return f"sha256:{sha256(content.encode()).hexdigest()}"


def checked(content):
    options = block("options", f'checksum = "{checksum(content)}"')
    return downloading(f"{releases.HTTP}/app.sh", options)


def env(value):
    text = 'SENDER=shop\n{{ with nomadVar "nomad/jobs" }}SIGNING_KEY={{ %s }}{{ end }}'
    return IDLE + template(text % value, "env = true", file="app.env")


PLAIN, SECURE = downloading(f"{releases.HTTP}/app.sh"), downloading(f"{releases.HTTPS}/app.sh")
SOURCE = block("template", 'source = "local/app.sh"', 'destination = "local/app.conf"')
CASES = {
    "private-ca": Case(
        ARTIFACT, [releases.NAME, "ca-certificates"], SECURE, {"<CA_FILE>": releases.CA}
    ),
    "file-gone": Case(
        ARTIFACT,
        ["404"],
        downloading(f"{releases.HTTP}/old.sh"),
        {"<URL>": f"{releases.HTTP}/app.sh"},
    ),
    "wrong-checksum": Case(
        ARTIFACT, ["checksum"], checked("an older file"), {"<CHECKSUM>": checksum(releases.SCRIPT)}
    ),
    "raw-value": Case(TEMPLATE, ["SIGNING_KEY", "toJSON"], env(".key")),
    "no-source": Case(
        TEMPLATE,
        ["data = file"],
        IDLE + block("template", 'source = "app.conf.tpl"', 'destination = "local/app.conf"'),
    ),
    "misplaced-key": Case(
        "task-config-invalid",
        ["user"],
        IDLE.replace("config {", 'config {\nuser = "nobody"'),
        {"<USER>": "nobody"},
    ),
}
LOOK_ALIKES = {
    "downloaded": PLAIN,
    "right-checksum": checked(releases.SCRIPT),
    "downloaded-source": PLAIN + SOURCE,
    "escaped-value": env(".key.Value | toJSON"),
}


def play(cluster):
    host = agents.single(cluster)
    releases.start(host)
    variable = {"Items": {"key": "\n".join(KEY_LINES)}}
    wait("the variable is stored", lambda: host.nomad.put("/v1/var/nomad/jobs", variable))
    for name, task in LOOK_ALIKES.items():
        submit(host, name, task)
        wait_running(host, name)
    yield broken(host, CASES, secrets=KEY_LINES)

    host.write(f"{WORKING_FOLDER}/app.conf.tpl", "port = 80")
    yield from mended(host, CASES)
