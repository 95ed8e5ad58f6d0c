"""Programs that are missing or cannot run, and command lines that are split in the wrong places.

The images and the logs hold secrets, of which none may reach a report or a snapshot.
"""

from pathlib import Path

from harness.stages import Broken
from kit import docker
from kit.failing import Case, broken, mended, submit
from kit.hcl import block
from kit.jobs import command, template
from kit.probes import wait_running

CONTAINERS = True
FOLLOWS = ["task-arguments-wrong", "task-file-missing", "task-program-unusable"]
PROGRAM, ARGUMENTS = "task-program-unusable", "task-arguments-wrong"
SECRETS = IN_IMAGE, IN_JOB, IN_URL = "quince-tin-4471", "plumorchardlantern", "tQ7x-marlin-42"
SCRIPT = f"#!/bin/sh\nexec {docker.IDLE}\n"
NATIVE = Path("/bin/busybox").read_bytes()
FOR_S390X = NATIVE[:18] + b"\x16\x00" + NATIVE[20:]
COMPLETE = {"<IMAGE>": f"{docker.REGISTRY}/complete:1"}
REBUILT = {"<IMAGE>": f"{docker.REGISTRY}/lf:1"}
OUTSIDE = block("config", 'command = "/run/tools/sleep"', 'args = ["86400"]')
RUN_LOCAL = docker.container(None, 'command = "/local/run.sh"')
CONF = template("port = 80")
TALKS = f'echo "signing with $SIGNER for postgres://app:{IN_URL}@db/app" >&2; curl db'


def of_image(name):
    return docker.container(None, image=f"{docker.REGISTRY}/{name}:1")


def script(text):
    return command("local/run.sh") + template(text, file="run.sh")


CASES = {
    "no-bash": Case(PROGRAM, ["bash"], docker.container(None, 'command = "bash"'), COMPLETE),
    "not-installed": Case(
        PROGRAM, ["node-1"], command("/opt/shop/bin/server"), {"<PROGRAM>": "/run/tools/server"}
    ),
    "outside-chroot": Case(PROGRAM, ["chroot_env"], 'driver = "exec"\n' + OUTSIDE),
    "no-curl": Case(
        PROGRAM, ["curl"], docker.container(TALKS) + block("env", f'SIGNER = "{IN_JOB}"'), COMPLETE
    ),
    "not-executable": Case(
        PROGRAM,
        ["perms"],
        RUN_LOCAL + template(SCRIPT, file="run.sh"),
    ),
    "crlf": Case(PROGRAM, ["CRLF"], of_image("crlf"), REBUILT),
    "other-cpu": Case(PROGRAM, ["s390x"], of_image("s390x"), REBUILT),
    "no-interpreter": Case(
        PROGRAM,
        ["/opt/perl/bin/perl"],
        script("#!/opt/perl/bin/perl\nsleep 86400"),
        {"<INTERPRETER>": "/bin/sh"},
    ),
    "no-shebang": Case(PROGRAM, ["#!"], script(docker.IDLE)),
    "whole-line": Case(
        ARGUMENTS,
        ["args"],
        docker.container(None, 'command = "sleep 86400"'),
        {"<ARGUMENT>": "86400"},
    ),
    "split-script": Case(
        ARGUMENTS, ["-c"], command("/bin/sh", "-c", "sleep", "86400"), {"<SCRIPT>": "sleep 86400"}
    ),
    "other-path": Case(
        "task-file-missing",
        ["/local/app.conf"],
        docker.container(f"cat /etc/app.conf && {docker.IDLE}") + CONF,
    ),
}
# Spaces, operators and further arguments that are meant as they are written.
WELL_SPLIT = {
    "named-script": command("/bin/sh", "-c", 'true && exec sleep "$1"', "name", "86400"),
    "own-shell": docker.container(None, 'entrypoint = ["sh", "-c"]', f'command = "{docker.IDLE}"'),
    "spaced-value": command("env", "TITLE=two words", "sleep", "86400"),
}


def play(cluster):
    host = docker.single(cluster)
    programs = {
        "crlf": SCRIPT.replace("\n", "\r\n").encode(),
        "lf": SCRIPT.encode(),
        "s390x": FOR_S390X,
    }
    for name, program in programs.items():
        changes = 'ENTRYPOINT ["/start"]', f"ENV API_TOKEN={IN_IMAGE}"
        docker.build(host, f"{docker.REGISTRY}/{name}:1", *changes, files={"start": program})
    tools = dict.fromkeys(("bin/bash", "bin/curl"), SCRIPT.encode())
    docker.build(host, COMPLETE["<IMAGE>"], files=tools)
    host.write("/run/tools/server", SCRIPT)
    host.path("/run/tools/server").chmod(0o755)
    host.run("cp", "/bin/busybox", "/run/tools/sleep")

    submit(host, "grumbles", docker.container(f"cat /etc/theme.css; curl db; exec {docker.IDLE}"))
    for name, task in WELL_SPLIT.items():
        submit(host, name, task)
    for name in ("grumbles", *WELL_SPLIT):
        wait_running(host, name)
    yield broken(host, CASES, secrets=SECRETS)
    quoting = ["doctor", "--job", "no-curl", "--logs", "always"]
    yield Broken(host, args=quoting, mentions=["signing with"], secrets=SECRETS)
    yield from mended(host, CASES)
