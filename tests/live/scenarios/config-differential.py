"""For seeded changes to sound agent files, `nclu config` agrees with the agents' own validation.

nclu must catch 95% of the files that `nomad config validate` or `consul validate` refuses. Those
commands skip the checks that an agent runs as it starts. So if nclu calls a file invalid that they
accept, the real agent is started with that file, and must fail.

DIFFERENTIAL_FILES (for each product) and DIFFERENTIAL_SEED choose the run. The operator's host
keeps each file in /etc/configs.
"""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from harness.host import CONSUL_BASE_FILE, NOMAD_BASE_FILE
from harness.report import expect, rules
from harness.stages import Claim
from kit.mutated_configs import as_hcl, as_json, mutated, sound_config

FILES = int(os.environ.get("DIFFERENTIAL_FILES", "500"))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", "1"))
MUST_CATCH = 0.95
REFUSALS = {"config-invalid", "config-incomplete"}
FORMATS = {"hcl": as_hcl, "json": as_json}
VALIDATE = {"nomad": ["nomad", "config", "validate"], "consul": ["consul", "validate"]}
# The base files keep the agents from probing cloud metadata, update servers and Docker.
START = {
    "nomad": ["nomad", "agent", "-config", NOMAD_BASE_FILE, "-config"],
    "consul": ["consul", "agent", "-config-file", CONSUL_BASE_FILE, "-config-file"],
}
STARTED = re.compile("Nomad agent started!|Consul agent running!")

CA = 'ca_file = "/etc/tls/nomad-agent-ca.pem"'
PAIR = 'cert_file = "/etc/tls/global-server-nomad.pem"\n'
PAIR += 'key_file = "/etc/tls/global-server-nomad-key.pem"'
SCRIPT = 'check { name = "up", args = ["true"], interval = "9s" }'
SERVER = {
    "nomad": 'server { enabled = true }\nbind_addr = "127.0.0.1"\n'
    'advertise { http = "127.0.0.1", rpc = "127.0.0.1", serf = "127.0.0.1" }',
    "consul": 'server = true\nbind_addr = "127.0.0.1"',
}
# Settings that depend on each other, which one change to a sound file rarely reaches.
COMBINATIONS = {
    "nomad": [
        "tls { http = true }",
        "tls { rpc = true }",
        f"tls {{\nhttp = true\n{CA}\n}}",
        f"tls {{\nrpc = true\n{CA}\n}}",
        f"tls {{\nhttp = true\n{PAIR}\n}}",
        f"tls {{\nrpc = true\n{PAIR}\n}}",
        f"tls {{\nhttp = true\nrpc = true\n{CA}\n{PAIR}\n}}",
        "tls { verify_server_hostname = true }",
        "ports { http = 4647 }",
        "ports { rpc = 4648 }",
        'ports { http = 4647 }\naddresses { http = "127.0.0.2" }',
    ],
    "consul": [
        "verify_outgoing = true",
        "verify_server_hostname = true",
        f"verify_outgoing = true\n{CA}",
        "verify_incoming = true",
        f"verify_incoming = true\n{CA}",
        f"verify_incoming_rpc = true\n{PAIR}",
        f"verify_incoming = true\n{CA}\n{PAIR}",
        SCRIPT,
        f"{SCRIPT}\nenable_local_script_checks = true",
        f"{SCRIPT}\nenable_script_checks = true",
        f'service {{\nname = "web"\n{SCRIPT}\n}}',
    ],
}


def refusal(host, product, path):
    """Why `validate` refuses the file. Empty if the file is valid."""
    done = host.run(*VALIDATE[product], path, check=False)
    lines = [line for line in (done.stdout + done.stderr).splitlines() if "WARNING" not in line]
    return " ".join(" ".join(lines).split()) if done.returncode else ""


def starts(host, product, path):
    host.run("sh", "-c", "rm -rf /run/agent && mkdir /run/agent")
    limited = ["env", "-C", "/run/agent", "timeout", "--foreground", "120"]
    argv = [*host.enter(), *limited, *START[product], path]
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(argv, env=host.env, start_new_session=True, **output) as agent:
        if not any(STARTED.search(line) for line in agent.stdout):
            assert agent.wait() != 124, f"{product} neither starts nor fails with {path}"
            return False
        os.killpg(agent.pid, signal.SIGKILL)
        agent.stdout.read()  # until the agent has ended, and its ports are free
        return True


def write(host, name, form, config):
    path = f"/etc/configs/{name}.{form}"
    host.write(path, FORMATS[form](config))
    return path


def is_called_invalid(operator, product, version, path):
    arguments = ["--offline", "--agent", product, "--agent-version", version, path]
    return bool(REFUSALS & set(rules(operator.report("config", *arguments).problems)))


def foretells_the_start(product, version, operator):
    path, wrong = "/etc/configs/combination.hcl", []
    for text in COMBINATIONS[product]:
        operator.host.write(path, f'data_dir = "/run/agent/data"\n{SERVER[product]}\n{text}\n')
        does_start = starts(operator.host, product, path)
        if is_called_invalid(operator, product, version, path) == does_start:
            wrong.append((text, f"starts: {does_start}"))
    expect(not wrong, f"{product} differs from nclu: {wrong}")


def agrees(product, version, changes, operator):
    host, is_called = operator.host, partial(is_called_invalid, operator, product, version)
    with ThreadPoolExecutor(2) as pool:
        why = dict(zip(changes, pool.map(partial(refusal, host, product), changes), strict=True))
        called = dict(zip(changes, pool.map(is_called, changes), strict=True))
    refused = [path for path in changes if why[path]]
    missed = [path for path in refused if not called[path]]
    disputed = [path for path in changes if called[path] and not why[path]]
    alarms = [path for path in disputed if starts(host, product, path)]

    for path in missed:
        print(f"missed {path}: {changes[path]}: {why[path][-160:]}")
    for path in alarms:
        print(f"false alarm {path}: {changes[path]}")
    caught = len(refused) - len(missed)
    print(
        f"{product} {version}: validate refuses {len(refused)} of {len(changes)} files, and nclu "
        f"catches {caught} ({caught / len(refused):.1%}). Of the others, nclu calls "
        f"{len(disputed)} invalid, and the agent starts with {len(alarms)} of those"
    )
    expect(not alarms, f"false alarms: {alarms}")
    expect(caught >= MUST_CATCH * len(refused), f"nclu catches only {caught} of {len(refused)}")


def play(cluster):
    host = cluster.host("operator")
    certificates = "nomad tls ca create && nomad tls cert create -server"
    host.run("sh", "-c", f"mkdir /etc/tls && cd /etc/tls && {certificates}")
    for product in VALIDATE:
        random = Random(f"{SEED} {product}")
        version = re.search(r"\d+\.\d+\.\d+", host.run(product, "version").stdout)[0]
        release = tuple(map(int, version.split(".")))
        sound = {role: sound_config(f"{product}-{role}", release) for role in ("server", "client")}

        changes = {}
        for role, config in sound.items():
            for form in FORMATS:
                path = write(host, f"{product}-{role}", form, config)
                assert not (why := refusal(host, product, path)), why
                assert starts(host, product, path), f"{product} does not start with {path}"
                changes[path] = "no change"
        for number in range(FILES):
            config, change = mutated(random, product, random.choice(list(sound.values())))
            path = write(host, f"{product}-{number:04}", random.choice(list(FORMATS)), config)
            changes[path] = change
        yield Claim(host, partial(agrees, product, version, changes))
        yield Claim(host, partial(foretells_the_start, product, version))
