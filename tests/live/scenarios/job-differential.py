"""For seeded changes to sound job files, `nclu lint` agrees with `nomad job validate`.

nclu must call no file invalid that Nomad accepts, and must catch 95% of those that Nomad refuses.
DIFFERENTIAL_FILES and DIFFERENTIAL_SEED choose the run. The operator's host keeps each file in
/etc/jobs, and Nomad's answer in /etc/answers.
"""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from random import Random

from harness.report import expect, with_effects
from harness.stages import Claim
from kit.agents import add_server, nomad_version
from kit.hcl import block
from kit.mutated_jobs import mutated, sound_files

FILES = int(os.environ.get("DIFFERENTIAL_FILES", "600"))
SEED = int(os.environ.get("DIFFERENTIAL_SEED", "1"))
MUST_CATCH = 0.95
PLAN_FAILED = 255
# The rules that say that Nomad would refuse a job.
REFUSALS = ["job-invalid", "job-key-unknown", "job-variable-unset"]
# A server accepts a vault block only if Vault is enabled. Validation does not need Vault to run.
VAULT = block("vault", "enabled = true", 'address = "http://127.0.0.1:8200"', 'token = "unused"')


def is_refused(server, name, text):
    path = f"/etc/jobs/{name}.nomad.hcl"
    server.write(path, text.replace('job "NAME"', f'job "{name}"'))
    done = server.run("nomad", "job", "validate", path, check=False)
    is_valid = done.returncode == 0
    # If the server answers with an error, the command validates by itself and may exit with 0.
    # A plan shows whether the server takes the job.
    if is_valid and "not validated since connection" in done.stdout + done.stderr:
        done = server.run("nomad", "job", "plan", path, check=False)
        is_valid = done.returncode != PLAN_FAILED
    server.write(f"/etc/answers/{name}", done.stdout + done.stderr)
    return not is_valid


def called_invalid(operator):
    """The names of the files that nclu says Nomad would refuse."""
    report = operator.report("lint", "/etc/jobs", "--select=job-file")
    findings = with_effects(report.problems)
    refusals = [finding["subjects"] for finding in findings if finding["rule"] in REFUSALS]
    return set(re.findall(r"(?:sound|changed)-\d+", json.dumps(refusals)))


def play(cluster):
    random = Random(SEED)
    server = add_server(cluster, nomad=VAULT)
    sound = sound_files(nomad_version(server))
    cases = {f"sound-{number}": (file.text(), "unchanged") for number, file in enumerate(sound)}
    cases |= {f"changed-{number:04}": mutated(random, sound) for number in range(FILES)}
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(lambda name: is_refused(server, name, cases[name][0]), cases))
    refused = {name for name, verdict in zip(cases, verdicts, strict=True) if verdict}
    assert not any(name.startswith("sound") for name in refused), "Nomad refuses a sound file"

    def agrees(operator):
        said = called_invalid(operator)
        missed, alarms = (
            [f"{name} ({cases[name][1]})" for name in sorted(names)]
            for names in (refused - said, said - refused)
        )
        print(
            f"Nomad refuses {len(refused)} of {len(cases)} files. "
            f"nclu misses {len(missed)} of them, and refuses {len(alarms)} others"
        )
        expect(not alarms, f"Nomad accepts {alarms}")
        expect(len(missed) <= len(refused) * (1 - MUST_CATCH), f"Nomad also refuses {missed}")

    yield Claim(server, agrees)
