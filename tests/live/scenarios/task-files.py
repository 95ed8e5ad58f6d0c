"""Artifacts that cannot be downloaded, templates that cannot be read, and a misplaced key."""

from hashlib import sha256

from harness.api import wait
from kit import agents, releases
from kit.failing import Case, broken, mended, submit
from kit.hcl import block
from kit.jobs import IDLE, template
from kit.probes import wait_running

ARTIFACT, TEMPLATE = "task-artifact-failed", "task-template-unreadable"
KEY_LINES = ["Zk3vQm8xTr5bWn2cLp7dHs4gYa9e", "Uj6fNx1qBv0tKc8wRm3zEo5hGd2s"]


def downloading(source, *settings):
    return IDLE + block("artifact", f'source = "{source}"', *settings)


def checked(content):
    checksum = f'checksum = "sha256:{sha256(content.encode()).hexdigest()}"'
    return downloading(f"{releases.HTTP}/app.sh", block("options", checksum))


def env(value):
    text = 'SENDER=shop\n{{ with nomadVar "nomad/jobs" }}SIGNING_KEY={{ %s }}{{ end }}'
    return IDLE + template(text % value, "env = true", file="app.env")


PLAIN, SECURE = downloading(f"{releases.HTTP}/app.sh"), downloading(f"{releases.HTTPS}/app.sh")
SOURCE = block("template", 'source = "local/app.sh"', 'destination = "local/app.conf"')
CASES = {
    "private-ca": Case(ARTIFACT, [releases.NAME, "ca-certificates"], SECURE, SECURE),
    "file-gone": Case(ARTIFACT, ["404"], downloading(f"{releases.HTTP}/old.sh"), PLAIN),
    "wrong-checksum": Case(ARTIFACT, ["checksum"], checked("an older file")),
    "raw-value": Case(TEMPLATE, ["SIGNING_KEY", "toJSON"], env(".key"), env(".key.Value | toJSON")),
    "no-source": Case(
        TEMPLATE,
        ["data = file"],
        IDLE + block("template", 'source = "app.conf.tpl"', 'destination = "local/app.conf"'),
    ),
    "misplaced-key": Case(
        "task-config-invalid", ["user"], IDLE.replace("config {", 'config {\nuser = "nobody"'), IDLE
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

    releases.trust(host)
    yield from mended(host, CASES)
