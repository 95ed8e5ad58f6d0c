"""Tasks that fail with a secret, or a piece of one, in place of a host, a file or a program.

The secrets come from a Nomad variable, from the job's env and from the image's environment. None
may reach a report in any format, or a snapshot. The names that the jobs themselves give must.
"""

from harness.api import wait
from harness.report import Operator, expect
from harness.stages import Claim
from kit import docker
from kit.failing import submit, wait_failed
from kit.hcl import block
from kit.jobs import command, shell, template

BY_HAND = "it only looks for secrets in the reports, and leaves its tasks failing"
CONTAINERS = True
FORMATS = ["text", "json", "sarif", "junit", "github", "markdown", "prometheus"]
STORED = {
    "login": "pa@cedartulip.example.com",
    "path": "/otter/velvet",
    "phrase": "maple quietude lantern",
    "word": "walnutharbor",
}
IN_ENV, IN_IMAGE, IN_ARGUMENT = "/pebble/orchid", "/quince/marlin", "birchfalcon"
PIECES = [
    *("cedartulip", "otter", "velvet", "maple", "quietude", "lantern", "walnutharbor"),
    *("pebble", "orchid", "quince", "marlin", IN_ARGUMENT),
]
IMAGE = f"{docker.REGISTRY}/signer:1"
QUICK_DNS = 'dns_options = ["timeout:1", "attempts:1"]'


def given(key, env=True):
    text = '{{ with nomadVar "nomad/jobs" }}VALUE={{ .%s }}{{ end }}'
    return template(text % key, "env = true" if env else "", file="app.env")


def run(script, *config):
    return docker.container(script, *config, image=IMAGE)


TASKS = {
    "as-host": run('wget -qO- "http://app:$VALUE/x@db/"', QUICK_DNS) + given("login"),
    "as-file": run("cat $VALUE") + given("path"),
    "as-module": shell("python3 -c \"__import__('$VALUE')\"") + given("word"),
    "in-script": run("set -e; . /local/app.env") + given("phrase", env=False),
    "as-command": run(None, 'command = "$${VALUE}"') + given("word"),
    "as-command-path": run(None, 'command = "$${VALUE}"') + given("path"),
    "as-raw-command": command("$${VALUE}") + given("word"),
    "as-raw-path": command("$${VALUE}") + given("path"),
    "from-env": run("cat $SIGNER") + block("env", f'SIGNER = "{IN_ENV}"'),
    "from-image": run("cat $SIGNER"),
    "image-argument": run(None, 'command = "false"'),
    "own-names": run("cat $RATES_FILE") + block("env", 'RATES_FILE = "/srv/ledger/rates.csv"'),
}


def nothing_is_given_away(operator: Operator) -> None:
    """Each call also looks for the secrets."""
    for name in FORMATS:
        done = operator.nclu("doctor", "--notes", "--full", "-v", "--format", name)
        expect(done.returncode == 1, f"exit {done.returncode} in the format {name}")
    for job in TASKS:
        operator.nclu("why", job, "--full")
    problems = str(operator.report("doctor").problems)
    unreported = [job for job in TASKS if f'"{job}"' not in problems]
    expect(not unreported, f"no problem for {unreported}")
    for text in (problems, operator.snapshot()):
        expect("/srv/ledger/rates.csv" in text, "the path that the job gives is left out")


def play(cluster):
    host = docker.single(cluster)
    changes = f"ENV SIGNER={IN_IMAGE}", f"LABEL key={IN_IMAGE}", f'CMD ["true", "{IN_ARGUMENT}"]'
    docker.build(host, IMAGE, *changes)
    wait("the variable is stored", lambda: host.nomad.put("/v1/var/nomad/jobs", {"Items": STORED}))
    for name, task in TASKS.items():
        submit(host, name, task)
    wait_failed(host, *TASKS)

    logs = host.path("/run/nomad/alloc").glob("*/alloc/logs/main.stderr.0")
    said = "".join(log.read_text() for log in logs)
    for piece in ("cedartulip.example.com", "quietude", "walnutharbor", "velvet", IN_ENV, IN_IMAGE):
        assert piece in said, piece
    for name in ("as-command", "as-raw-command"):
        assert STORED["word"] in str(host.allocs(name, "failed")[0]["TaskStates"])
    yield Claim(host, nothing_is_given_away, secrets=PIECES)
