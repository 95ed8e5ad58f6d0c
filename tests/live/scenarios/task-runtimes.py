"""Real Node, JVM and Python programs that crash at their start, and two that survive an error."""

from kit import agents, releases
from kit.failing import Case, broken, mended, submit
from kit.jobs import IDLE, command, template
from kit.probes import wait_running
from kit.tasks import wait_stderr

DEBIAN = {"nodejs": "node", "default-jdk-headless": "javac"}
FOLLOWS = ["task-cannot-reach", "task-file-missing"]
BY_HAND = "most of these programs need a change to their own code, flags or dependencies"
PROGRAM, REACH, MEMORY = "task-program-unusable", "task-cannot-reach", "task-oom-killed"
STAY = "setInterval(() => {}, 1e6)"
MAIN = """
    public class Main {
        public static void main(String[] args) throws Exception {
            switch (args[0]) {
                case "fill": System.out.println(new byte[1 << 28].length); break;
                case "fetch": new java.net.URL(args[1]).openStream(); break;
                case "survive":
                    try {
                        new java.net.URL(args[1]).openStream();
                    } catch (java.io.IOException error) {
                        error.printStackTrace();
                    }
            }
            Thread.sleep(86400000);
        }
    }
"""
CLOSED, UNKNOWN = "http://127.0.0.1:5432/", "http://ledger.test/"


def node(script, *flags):
    return command("node", *flags, "-e", script)


def node_get(url, then=""):
    module = url.split(":")[0]
    return node(f"require('{module}').get( '{url}' ){then}; {STAY}")


def java(*args):
    return command("java", "-Xmx16m", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", *args)


def main(*args):
    return java("-cp", "/run/classes", "Main", *args)


def rewritten(rule, mention, task):
    """A fault that only the program's author can fix."""
    return Case(rule, [mention], task, by_hand=IDLE)


FILL = "for (const all = []; ; ) all.push(Array(1e5).fill(1))"
CASES = {
    "node-module": rewritten(PROGRAM, "express", node("require('express')")),
    "node-refused": Case(
        REACH, ["127.0.0.1:5432"], node_get(CLOSED), by_hand=node_get(releases.HTTP)
    ),
    "node-name": rewritten(REACH, "ledger.test", node_get(UNKNOWN)),
    "node-ca": Case(
        REACH, ["NODE_EXTRA_CA_CERTS"], node_get(releases.HTTPS), {"<CA_FILE>": releases.CA}
    ),
    "node-heap": rewritten(MEMORY, "--max-old-space-size", node(FILL, "--max-old-space-size=16")),
    "node-file": Case(
        "task-file-missing",
        ["local/app.conf"],
        node(f"require('fs').readFileSync('/etc/app.conf'); {STAY}") + template("port = 80"),
    ),
    "jvm-heap": rewritten(MEMORY, "-Xmx", main("fill")),
    "jvm-name": Case(
        REACH, ["ledger.test"], main("fetch", UNKNOWN), by_hand=main("fetch", releases.HTTP)
    ),
    "jvm-ca": rewritten(REACH, "does not trust", main("fetch", releases.HTTPS)),
    "jvm-class": rewritten(PROGRAM, "com.ledger.Server", java("com.ledger.Server")),
    "jvm-jar": rewritten("task-file-missing", "/srv/ledger.jar", java("-jar", "/srv/ledger.jar")),
    "jvm-too-old": rewritten(PROGRAM, "newer Java", java("-cp", "/run/newer", "Main")),
    "python-module": rewritten(PROGRAM, "ledger", command("python3", "-c", "import ledger")),
}


def play(cluster):
    host = agents.single(cluster)
    releases.start(host)
    host.write("/run/Main.java", MAIN)
    host.run("javac", "-J-XX:-UsePerfData", "-nowarn", "-d", "/run/classes", "/run/Main.java")
    compiled = host.path("/run/classes/Main.class").read_bytes()
    host.path("/run/newer").mkdir()
    host.path("/run/newer/Main.class").write_bytes(compiled[:7] + b"\xff" + compiled[8:])

    submit(host, "node-survives", node_get(CLOSED, ".on('error', console.error)"))
    submit(host, "jvm-survives", main("survive", UNKNOWN))
    wait_stderr(host, "node-survives", "ECONNREFUSED")
    wait_stderr(host, "jvm-survives", "UnknownHostException")
    wait_running(host, "jvm-survives")
    yield broken(host, CASES)
    yield from mended(host, CASES)
