"""Tab completes live names in real bash, zsh and fish, and stays quiet with the cluster down."""

import time
from contextlib import suppress

from harness.api import wait
from harness.report import Wrong, expect
from harness.stages import Claim
from kit.agents import single
from kit.csi import plugin_job, wait_counts
from kit.jobs import web_job
from kit.probes import wait_running

# How each shell is started, and how its completion script is installed.
SHELLS = {
    "bash": ("bash --norc", 'eval "$(nclu completions bash)"'),
    "zsh": (
        "zsh -f",
        "nclu completions zsh >/run/_nclu; fpath+=(/run); autoload compinit; compinit -u -D",
    ),
    "fish": ("fish --no-config", "nclu completions fish | source"),
}
ODD_NAME = "odd$(name);'x"


class Terminal:
    def __init__(self, host, shell):
        self.host, self.shell = host, shell
        start, install = SHELLS[shell]
        self.tmux("new-session", "-d", "-s", shell, "-x", "200", "-c", "/run", start)
        self.enter(f"{install}; echo in''stalled", "installed")

    def tmux(self, *args):
        return self.host.run("tmux", "-S", "/run/tmux", "-f", "/dev/null", *args).stdout

    def screen(self):
        return self.tmux("capture-pane", "-p", "-t", self.shell)

    def enter(self, keys, shows):
        """Tries a few times, because on a busy machine Tab gives up before the agent answers."""
        for _ in range(5):
            self.tmux("send-keys", "-t", self.shell, "-l", f"clear\n{keys}\n")
            with suppress(TimeoutError):
                return wait("it shows", lambda: shows in self.screen().splitlines(), seconds=5)
        raise Wrong(f"{self.shell} does not show {shows}:\n{self.screen().strip()}")

    def completes(self, typed, word):
        """Makes the shell print the word as nclu would get it. Ctrl-A goes to the line's start."""
        self.enter(f"nclu {typed}\t\x01printf '<%s>\\n' ", f"<{word}>")


def play(cluster):
    host = single(cluster, consul="")
    host.run("nomad", "namespace", "apply", "analytics")
    host.submit("shop", web_job("shop", 'name = "storefront"'))
    host.submit("odd", web_job(ODD_NAME, 'name = "ledger"', 'provider = "nomad"'))
    host.submit("disks", plugin_job("disks", "node", "block-store"))
    host.write("/run/my snapshot.json", "")
    wait_running(host, "shop")
    wait_counts(host, "block-store", "0/0", "1/1")
    wait("the service is registered", lambda: host.nomad.get("/v1/service/ledger"))
    alloc = host.allocs("shop")[0]["ID"]
    terminals = [Terminal(host, shell) for shell in SHELLS]
    cases = {
        "doc": "doctor",
        "doctor --write": "--write-baseline",
        "doctor --job sh": "shop",
        "doctor --job=sh": "--job=shop",
        "doctor --job od": ODD_NAME,
        f"doctor --nomad-addr {host.nomad.url} --node no": "node-1",
        "doctor -n an": "analytics",
        "doctor --ignore csi,node-dow": "csi,node-down",
        "doctor --from my": "my snapshot.json",
        "doctor --from=my": "--from=my snapshot.json",
        "why sto": "storefront",
        "why led": "ledger",
        f"address {alloc[:6]}": alloc[:8],
        "csi blo": "block-store",
    }

    def completes(_):
        for terminal in terminals:
            for typed, word in cases.items():
                terminal.completes(typed, word)

    def stays_quiet(operator):
        started = time.monotonic()
        done = operator.run("env", "NCLU_COMPLETE=nclu doctor --job ", "nclu")
        expect(time.monotonic() - started < 2, "it waited for the cluster")
        expect(not done.stdout + done.stderr, f"it printed {done.stdout + done.stderr}")
        for terminal in terminals:
            terminal.completes("doctor --job sh", "sh")

    yield Claim(host, completes)
    host.run("iptables", "-A", "INPUT", "-p", "tcp", "--dport", "4646", "-j", "DROP")
    yield Claim(host, stays_quiet)
