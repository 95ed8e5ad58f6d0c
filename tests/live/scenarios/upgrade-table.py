"""One cluster is upgraded in place from Nomad 1.3 to 1.11, and shows the rows of the upgrade table.

On a case's older release, its probe must see the older behaviour, and nclu must name the row: on
the host, from another host, and from a snapshot. On the newer release, the probe must see the
change. Each release starts once, apart from the starts that it refuses.
"""

import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from functools import partial

from harness.api import Json, wait
from harness.cluster import Cluster
from harness.host import NOMAD_BASE_FILE, Host
from harness.programs import REPOSITORY
from harness.report import Operator, expect
from harness.stages import Claim, Stage
from kit import docker, vault
from kit.agents import CONSUL_MESH, NOMAD_SERVER, bootstrap_acls, nomad_client
from kit.consul_acl import NOMAD_SERVER_RULES, GuardedConsul, give_nomad_token, rules
from kit.hcl import block
from kit.upgrade_cases import AGENT_ENV, ALL_CASES, NOT_SHOWN, VAULT, prepare
from kit.upgrades import ALL_RELEASES, Case, Site, file_of, install

RELEASES = os.environ.get("UPGRADE_RELEASES", "").split() or ALL_RELEASES
CASES = [case for case in ALL_CASES if {case.old, case.new} <= set(RELEASES)]
CONTAINERS = True
CONDA = [*(("nomad", release) for release in RELEASES), *vault.CONDA]
DEBIAN = {"git": "git"}
ROWS = tomllib.loads((REPOSITORY / "src/model/upgrade/changes.toml").read_text())["change"]
ROW = {row["id"]: row for row in ROWS}
WORKER_RELEASE_AT = {"1.7.7": "1.5.6", "1.9.7": "1.9.7"}
ACL = block("acl", "enabled = true")
ROOM = block(
    "client",
    "cpu_total_compute = 20000\nmemory_total_mb = 8192",
    'chroot_env = { "/etc/passwd" = "/etc/passwd" }',
    'max_kill_timeout = "1s"',
    'options = { "driver.allowlist" = "raw_exec,exec,docker,qemu,hello" }',
)
EDGE = 'datacenter = "edge"\n' + block("client", 'cni_path = "/run/cni"')
PATH = "PATH=/run/bin:/opt/tools/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def start(site: Site, cases: Sequence[Case]) -> None:
    """Starts the host's agent with the settings of these cases."""
    host = site.host
    for file in host.path("/etc/nomad.d").glob("z-*.hcl"):
        file.unlink()
    for case in filter(lambda case: case.config, cases):
        text = case.config.replace("{more_than_cpus}", str((os.cpu_count() or 0) + 1))
        text = text.replace(VAULT, site.vault.nomad_config(f'token = "{site.vault.token}"'))
        host.write(f"/etc/nomad.d/z-{case.row}.hcl", text)
    flags = [f"-config={NOMAD_BASE_FILE}", "-config=/etc/nomad.d"]
    flags += [flag for case in cases for flag in case.flags]
    host.start("nomad", "env", PATH, *AGENT_ENV, "nomad", "agent", *flags)


def refuses(site: Site, case: Case) -> None:
    host, seen = site.host, len(site.host.output("nomad"))
    start(site, [case])
    wait(f"{case.row} stops the agent", lambda: case.refusal in host.output("nomad")[seen:])
    wait("it has exited", lambda: host.run("pgrep", "-f", "nomad agent", check=False).returncode)


def upgrade(site: Site, release: str, cases: Sequence[Case]) -> None:
    host = site.host
    host.stop("nomad")
    if site.release == ALL_RELEASES[0]:
        leave_raft_2(host)
    install(host, release)
    site.release = release
    for case in CASES:
        if case.new == release and case.refusal:
            refuses(site, case)
    start(site, cases)
    if release == RELEASES[0]:
        bootstrap_acls(host)
    wait_ready(site, host, release)
    docker.wait_driver(host)


def leave_raft_2(host: Host) -> None:
    """What the fix of `raft-protocol` says for a single server."""
    peer = {"id": host.path("/run/nomad/server/node-id").read_text(), "address": f"{host.ip}:4647"}
    host.write("/run/nomad/server/raft/peers.json", json.dumps([peer]))


def wait_ready(site: Site, host: Host, release: str) -> None:
    def ready() -> bool:
        node = site.node(host)
        return bool(node["Status"] == "ready" and node["Attributes"]["nomad.version"] == release)

    wait(f"{host.name} runs {release}", ready, 180)


def upgrade_worker(site: Site, release: str) -> None:
    install(site.worker, release)
    site.worker.start_nomad()
    wait_ready(site, site.worker, release)


def set_up(site: Site, case: Case) -> None:
    host, is_old = site.host, site.release == case.old
    if case.policy and is_old:
        host.nomad.put(f"/v1/acl/policy/{case.row}", {"Name": case.row, "Rules": case.policy})
        token = {"Type": "client", "Policies": [case.row]}
        site.tokens[case.row] = host.nomad.put("/v1/acl/token", token)["SecretID"]
    if case.job:
        host.write(file_of(case.row), case.job.replace("{row}", case.row))
        succeeds, text = site.nomad("job", "run", "-detach", *case.run_flags, file_of(case.row))
        assert succeeds or not is_old, f"{case.row}: {text}"


def show(site: Site, cases: Sequence[Case]) -> list[str]:
    """Returns the rows whose probes do not see what this release should do."""
    for case in cases:
        set_up(site, case)
    for case in filter(lambda case: '"edge", "dc1"' in case.job, cases):
        [alloc] = wait(f"{case.row} runs", partial(site.host.allocs, case.row))
        assert alloc["NodeName"] == site.worker.name
    wrong = []
    for case in cases:
        try:
            if case.probe and case.probe(site, case.row) != (site.release == case.old):
                wrong.append(case.row)
        except (AssertionError, OSError) as error:
            wrong.append(f"{case.row} ({error})")
    site.reconnect_worker()
    return wrong


def clear(site: Site) -> None:
    api = site.host.nomad
    for job in api.get("/v1/jobs?namespace=*"):
        api.call("DELETE", f"/v1/job/{job['ID']}?purge=true&namespace={job['Namespace']}")

    def busy() -> bool:
        allocs = api.get("/v1/allocations?namespace=*")
        own = [alloc for alloc in allocs if alloc["NodeName"] == site.host.name]
        return any(alloc["ClientStatus"] in ("pending", "running") for alloc in own)

    wait("the jobs have stopped", lambda: not busy())
    api.put("/v1/system/gc")  # or a failed allocation would count for the next job of its name


def named_rows(findings: Sequence[Json]) -> set[str]:
    parts = [subject.get("part", "") for finding in findings for subject in finding["subjects"]]
    return {part.rsplit("/", 1)[-1] for part in parts} & set(ROW)


def names_rows(site: Site, target: str, operator: Operator) -> None:
    cases = [case for case in CASES if (case.old, case.new) == (site.release, target)]
    present = [case for case in CASES if case.old == site.release or case.policy]
    in_place = {row for case in present for row in (case.row, case.also)}
    args = ["what-if", "upgrade", target]
    operator.snapshot()
    env = {**site.host.env, "NOMAD_ADDR": site.host.nomad.url}
    elsewhere = Operator(site.worker, env=env | {"CONSUL_HTTP_ADDR": site.host.consul.url})
    for where, report in [
        ("on the host", operator.report(*args)),
        ("from a snapshot", operator.report(*args, "--from", "/run/snapshots/cluster.json")),
        ("from another host", elsewhere.report(*args)),
    ]:
        found = named_rows(report.body["findings"])
        listed = [row.get("change") for table in report.body["tables"] for row in table["rows"]]
        found |= {row["id"] for row in ROWS if "uses" not in row and row["cause"] in listed}
        seen = [case for case in cases if "another" not in where or not case.only_in_files]
        missing = {case.row for case in seen} - found
        expect(not missing, f"to {target}, {where}, nclu does not name {sorted(missing)}")
        extra = named_rows(report.problems) - in_place
        expect(not extra, f"to {target}, {where}, false alarm: {sorted(extra)}")


def play(cluster: Cluster) -> Iterator[Stage]:
    assert sorted([*NOT_SHOWN, *(case.row for case in ALL_CASES)]) == sorted(ROW)
    host, worker = cluster.host("node-1"), cluster.host("worker-1")
    docker.start(host)
    consul = GuardedConsul(host, site=CONSUL_MESH)
    host.consul.put("/v1/kv/app/greeting", b"hello")
    give_nomad_token(host, consul.token("nomad", NOMAD_SERVER_RULES + rules(key="read")))
    site = Site(host, worker, vault=vault.Vault(host))
    host.env |= {"CONSUL_HTTP_TOKEN": consul.management, "VAULT_TOKEN": site.vault.token}
    prepare(site)
    images = block('plugin "docker"', block("config", block("gc", "image = false")))
    host.write("/etc/nomad.d/nomad.hcl", NOMAD_SERVER + nomad_client(host) + ACL + images)
    host.write("/etc/nomad.d/room.hcl", ROOM)
    worker.write("/etc/nomad.d/nomad.hcl", nomad_client(host) + ACL)
    worker.write("/etc/nomad.d/edge.hcl", EDGE)

    for release in RELEASES:
        changed = [case for case in CASES if case.new == release and not case.refusal]
        coming = [case for case in CASES if case.old == release]
        upgrade(site, release, changed + coming)
        if changed:
            yield Claim(host, partial(programs_agree, show(site, changed)))
            clear(site)
        if release in WORKER_RELEASE_AT:
            upgrade_worker(site, WORKER_RELEASE_AT[release])
        if coming:
            yield Claim(host, partial(programs_agree, show(site, coming)))
        for target in sorted({case.new for case in coming}, key=RELEASES.index):
            yield Claim(host, partial(names_rows, site, target), secrets=consul.secrets)
        if coming:
            clear(site)
    print(f"{len(CASES)} of {len(ROWS)} rows are shown on {len(RELEASES)} releases")


def programs_agree(wrong: Sequence[str], _: Operator) -> None:
    expect(not wrong, f"Nomad does not do what these rows say: {wrong}")
