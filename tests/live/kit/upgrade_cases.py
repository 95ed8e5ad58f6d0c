"""For each row of `src/model/upgrade/changes.toml`, how real agents show it, or why they do not."""

import json
import time
from collections.abc import Sequence
from typing import Any

from harness.api import wait
from harness.host import TOOLS
from kit import docker, jobs
from kit.hcl import block
from kit.jobs import IDLE, SLEEP, bridge, shell, template
from kit.mesh import connect_job, sidecar_file
from kit.probes import alloc_file
from kit.spare_servers import rejoins_after_leaving, survives_failed_reload
from kit.upgrades import (
    Case,
    Probe,
    Site,
    accepted,
    agent_reports,
    command,
    either,
    file_of,
    placed,
    prints,
    script,
    token_may,
)

NO_RELEASE = "conda-forge has no release on one side of the change"
NOT_SHOWN = {
    "max-kill-timeout": NO_RELEASE,
    "windows-templates": NO_RELEASE,
    "keyring-panic": NO_RELEASE,
    "decompression-limits": NO_RELEASE,
    "batch-history": NO_RELEASE,
    "ingress-wildcard-hosts": NO_RELEASE,
    "logs-lost": NO_RELEASE,
    "keys-not-replicated": NO_RELEASE,
    "cpu-detected-wrongly": NO_RELEASE,
    "state-lost": NO_RELEASE,
    "logs-read-only": NO_RELEASE,
    "docker-namespace-modes": NO_RELEASE,
    "docker-volume-links": NO_RELEASE,
    "sidecar-client-token": NO_RELEASE,
    "template-placeholder-token": NO_RELEASE,
    "negative-cores": NO_RELEASE,
    "rendezvous-hash": NO_RELEASE,
    "audit-filters": "it needs Nomad Enterprise",
    "license-build-date": "it needs Nomad Enterprise",
    "sentinel-plugins": "it needs Nomad Enterprise",
    "windows-isolation": "it needs Windows",
    "windows-container-admin": "it needs Windows",
    "no-386-build": "it needs a 32-bit machine",
    "apple-cpu-attributes": "it needs an Apple CPU",
    "cpu-base-frequency": "it needs a CPU that reports a base and a turbo frequency",
    "ec2-cpu": "it needs an EC2 instance",
    "remote-tasks": "it needs the ECS driver and AWS",
    "envoy-fallback-image": "it needs a Consul before 1.8.5",
    "consul-minimum": "it needs a Consul before 1.8",
    "exec-mlock": "1.5.6 and 1.6.3 give a task the same limit on the test hosts",
    "cores-only": "with the test hosts' cgroups v1, 1.6.3 keeps a task on its cores too",
    "fingerprint-once": "it needs a second release of Consul to change to",
    "gc-by-clock": "it needs servers with different clocks",
}

ONCE = jobs.NEVER_RESTART + block("reschedule", "attempts = 0", "unlimited = false")
PARAMETERIZED = block("parameterized")
READS_NODES = block("node", 'policy = "read"')
PAUSE_IMAGES = ["gcr.io/google_containers/pause-amd64:3.1", "registry.k8s.io/pause-amd64:3.3"]
HOST_DATACENTERS = ["dc1", "dc*1"]  # the second is the host's while `datacenter-star` is shown
VAULT = "{vault}"  # the scenario fills in the server's address and token
# Older releases look for the bridge module only in these lists. The mount is the host's own.
LIST_BRIDGE_MODULE = """
    mkdir -p /run/lib/work "/run/lib/upper/modules/$(uname -r)"
    echo kernel/net/bridge/bridge.ko >"/run/lib/upper/modules/$(uname -r)/modules.builtin"
    mount -t overlay overlay -o lowerdir=/usr/lib,upperdir=/run/lib/upper,workdir=/run/lib/work /lib
"""
AGENT_ENV = ["GIT_SSH_COMMAND=/run/bin/ssh-here", "VAULT_LICENSE=inherited"]


def prepare(site: Site) -> None:
    """Puts the programs and images on the hosts that the cases need."""
    host = site.host
    for each in (host, site.worker):
        each.run("sh", "-ec", LIST_BRIDGE_MODULE)
    for image in PAUSE_IMAGES:
        docker.build(host, image, 'CMD ["sleep", "86400"]')
    host.run("git", "init", "-q", "/run/repo")
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    host.run("git", "-C", "/run/repo", *author, "commit", "-qm", "first", "--allow-empty")
    script(host, "/run/bin/ssh-here", '[ "$1" = -G ] || exec git upload-pack /run/repo')
    version = '[ "$1" = --version ] && echo "QEMU emulator version 7.2.0" && exit'
    script(
        host, "/run/bin/qemu-system-x86_64", f'{version}\necho "$* in $NOMAD_ALLOC_DIR"\n{SLEEP}'
    )
    script(host, "/run/plugins/hello-driver", f"exec python3 {TOOLS}/standins/driver_plugin.py")
    for name in ("bridge", "firewall", "host-local", "loopback", "portmap"):
        silent = f'[ -z "$CNI_COMMAND" ] || exec /usr/lib/cni/{name}'
        script(site.worker, f"/run/cni/{name}", silent)


def job(**parts: Any) -> str:
    """The scenario gives the job the name of its row."""
    star = parts.pop("star", False)
    parts.setdefault("datacenters", HOST_DATACENTERS if star else ["dc1"])
    return jobs.job("{row}", **parts)


def stored(**parts: Any) -> str:
    """A job that runs nothing."""
    return job(kind="batch", top=PARAMETERIZED + parts.pop("top", ""), **parts)


def echo(text: str, *task: str, **parts: Any) -> str:
    return job(group=ONCE, task=shell(f"echo {text}; {SLEEP}") + "".join(task), **parts)


def busybox(script: str) -> str:
    """The client moves a task into its control groups a moment after the task starts."""
    run = f"/bin/busybox sleep 5; /bin/busybox {script}; exec /bin/busybox sleep 86400"
    task = jobs.command("/bin/busybox", "sh", "-c", run).replace("raw_exec", "exec")
    return job(group=ONCE, task=task)


def renders(text: str) -> str:
    return echo("rendered", template(text))


def on_worker(name: str, *settings: str) -> str:
    """Starts on the worker, and can be replaced on the host."""
    affinity = block("affinity", 'attribute = "${node.datacenter}"', 'value = "edge"')
    task = shell(f"sleep 86400; : {name}")
    return job(datacenters=["edge", "dc1"], top=affinity, group="\n".join(settings), task=task)


def constraint(attribute: str, operator: str, value: str = "") -> str:
    parts = {"attribute": attribute, "operator": operator, "value": value}
    return block("constraint", *(f'{key} = "{text}"' for key, text in parts.items() if text))


def nomad_service(*settings: str) -> str:
    return block("service", 'name = "app"', 'provider = "nomad"', *settings)


def raw_exec(*settings: str) -> str:
    return block('plugin "raw_exec"', block("config", "enabled = true", *settings))


def qemu(*settings: str) -> str:
    task = 'driver = "qemu"\n' + block("config", 'image_path = "local/disk"', *settings)
    return job(group=ONCE, task=task, resources="memory = 128")


def attribute_case(row: str, old: str, new: str, attribute: str) -> Case:
    top = constraint(f"${{attr.{attribute}}}", "is_set")
    return Case(row, old, new, placed(attribute), job=job(top=top))


def reuses_room_of_stopping_task(site: Site, row: str) -> bool:
    wait(f"{row} runs", lambda: site.host.allocs(row))
    site.nomad("job", "stop", "-detach", row)
    wait("it is told to stop", lambda: site.allocs(row)[0]["DesiredStatus"] == "stop")
    fits = placed("memory")(site, row)
    assert site.allocs(row)[0]["ClientStatus"] == "running", "it has stopped too soon"
    return fits


def pause_images(site: Site, row: str) -> list[str]:
    alloc = wait(f"{row} runs", lambda: site.host.allocs(row))[0]["ID"]
    only = ["--filter", f"name=nomad_init_{alloc}", "--format", "{{.Image}}"]
    return site.host.run("docker", "ps", *only).stdout.split()


def pause_container_stays(site: Site, row: str) -> bool:
    assert pause_images(site, row)
    time.sleep(75)  # the driver spares a container for at least a minute
    return bool(pause_images(site, row))


def old_pause_image(site: Site, row: str) -> bool:
    return either(pause_images(site, row)[0], *PAUSE_IMAGES)


def metrics(site: Site, *parts: str) -> str:
    def found() -> str:
        kinds = site.host.nomad.get("/v1/metrics").values()
        every = [json.dumps(one) for kind in kinds if isinstance(kind, list) for one in kind]
        return " ".join(one for one in every if all(part in one for part in parts))

    return wait(f"there is a metric with {parts}", found)


def counts_blocked(site: Site, _: str) -> bool:
    return either(metrics(site, "broker.total_"), "broker.total_blocked", "broker.total_pending")


def labels_dispatched_run(site: Site, row: str) -> bool:
    site.nomad("job", "dispatch", "-detach", row)
    return f"{row}/dispatch" in metrics(site, "nomad.broker.", f'"job": "{row}')


def avoids_namesake(site: Site, row: str) -> bool:
    wait(f"{row} runs", lambda: site.host.allocs(row))
    site.nomad("namespace", "apply", "other")
    site.nomad("job", "run", "-detach", "-namespace=other", file_of(row))

    def evaluation() -> Any:
        found = site.host.nomad.get(f"/v1/job/{row}/evaluations?namespace=other")
        done = [one for one in found if one["Status"] == "complete"]
        return max(done, key=lambda one: one["CreateIndex"]) if done else None

    failures = json.dumps(wait("it is evaluated", evaluation).get("FailedTGAllocs"))
    return either(failures, "distinct_hosts", "null")


def signs_without_rsa_until_rotated(site: Site, _: str) -> bool:
    """The older release has no such endpoint. The newer one has RSA only after a rotation."""
    if site.release == "1.6.3":
        return True
    assert "RSA" not in json.dumps(site.host.nomad.get("/.well-known/jwks.json"))
    site.host.nomad.put("/v1/operator/keyring/rotate")
    return "RSA" not in json.dumps(site.host.nomad.get("/.well-known/jwks.json"))


def keeps_keystore(site: Site, _: str) -> bool:
    before = set(site.host.path("/run/nomad/server/keystore").iterdir())
    site.host.nomad.put("/v1/operator/keyring/rotate")
    return bool(set(site.host.path("/run/nomad/server/keystore").iterdir()) - before)


def worker_heartbeats(site: Site, _: str) -> bool:
    seen = len(site.worker.output("nomad"))

    def answer() -> str:
        silence = site.worker.nomad.get("/v1/agent/self")["stats"]["client"]["last_heartbeat"]
        if "Permission denied" in site.worker.output("nomad")[seen:]:
            return "refused"
        return "heard" if silence.endswith("ms") else ""

    site.worker.nomad.token = site.host.nomad.token
    return wait("the worker has sent a heartbeat", answer) == "heard"


def sidecar_has_token(site: Site, row: str) -> bool:
    """The client writes the token before it bootstraps Envoy."""
    alloc = wait(f"{row} is placed", lambda: site.allocs(row))[0]
    line = f"bootstrapping envoy: alloc_id={alloc['ID']}"
    wait("the client bootstraps Envoy", lambda: line in site.host.output("nomad"))
    return sidecar_file(site.host, alloc, "si_token").exists()


def task_has_vault_token(site: Site, _: str) -> bool:
    def answer() -> str:
        alloc = site.allocs("vault-token")[0]
        token = alloc_file(site.host, alloc, "main/secrets/vault_token")
        is_refused = f"derive Vault token: alloc_id={alloc['ID']}" in site.host.output("nomad")
        return "token" if token.exists() else "none" if is_refused else ""

    return wait("the client has asked for a token", answer) == "token"


def gets_identity(site: Site, row: str) -> bool:
    return "consul_default" in json.dumps(site.host.nomad.get(f"/v1/job/{row}"))


def asks_submitter_for(variable: str, error: str) -> Probe:
    def probe(site: Site, row: str) -> bool:
        run = ["env", "-u", variable, "nomad", "job", "run", "-detach", file_of(row)]
        done = site.host.run(*run, check=False)
        return either(done.stdout + done.stderr, error, "registration successful")

    return probe


def when_cut_off(*before: str, after: Sequence[str]) -> Probe:
    """The statuses of the job's allocations on the older and on the newer release."""

    def probe(site: Site, row: str) -> bool:
        site.cut_off_worker()
        found = [alloc["ClientStatus"].replace("pending", "running") for alloc in site.allocs(row)]
        assert found in ([*before], [*after]), found
        return found == [*before]

    return probe


def keeps_when_cut_off(site: Site, row: str) -> bool:
    site.cut_off_worker()
    return either(site.allocs(row)[0]["ClientStatus"], "unknown", "lost")


def stops_when_cut_off(site: Site, _: str) -> bool:
    site.cut_off_worker()
    return bool(site.worker.run("pgrep", "-f", ": stops$", check=False).returncode)


def loads_plugin(site: Site, _: str) -> bool:
    return "hello" in site.node(site.host)["Drivers"]


def offers_disk_free_mb(site: Site, _: str) -> bool:
    return bool(site.node(site.host)["NodeResources"]["Disk"]["DiskMB"] == 40000)


def collects_usage(site: Site, row: str) -> bool:
    alloc = wait(f"{row} runs", lambda: site.host.allocs(row))[0]["ID"]
    time.sleep(5)  # a client collects once a second
    return bool(site.host.nomad.get(f"/v1/client/allocation/{alloc}/stats")["Tasks"])


def replaces_for_affinity(site: Site, row: str) -> bool:
    wait(f"{row} runs", lambda: site.host.allocs(row))
    text = site.host.path(file_of(row)).read_text()
    site.host.write(file_of("copy"), text.replace("weight = 10", "weight = 20"))
    _, plan = site.nomad("job", "plan", file_of("copy"))
    return either(plan, "1 create/destroy update", "1 in-place update")


def policy_is_accepted(site: Site, row: str) -> bool:
    site.host.write("/run/policy.hcl", READS_NODES * 2)
    return command("acl", "policy", "apply", row, "/run/policy.hcl", error="duplicate")(site, row)


def gets_policy_of_prefix(site: Site, row: str) -> bool:
    """The task reads the nodes with its identity, by a policy for a job with a longer ID."""
    site.host.write("/run/policy.hcl", READS_NODES)
    apply = ["acl", "policy", "apply", "-namespace=default", f"-job={row}-2"]
    assert site.nomad(*apply, row, "/run/policy.hcl")[0]
    site.tokens[row] = site.outcome(row).strip()
    return token_may("GET", "/v1/nodes", "403")(site, row)


def has_peer_address_flag(site: Site, _: str) -> bool:
    return "-peer-address" in site.nomad("operator", "raft", "remove-peer", "-h")[1]


UPLOAD = "import time; data = b'x' * (96 << 20); time.sleep(2); print('alive', flush=True)"
MEMORY_LIMIT = "/sys/fs/cgroup/memory$(sed -n 's/.*:memory://p' /proc/self/cgroup)"
HTTPS_CHECK = jobs.http_check("/", 'protocol = "https"', "tls_skip_verify = true")
CSI_DIRECTORIES = block(
    "csi_plugin",
    'id = "disks"\ntype = "node"',
    'mount_dir = "/csi"\nstage_publish_base_dir = "/csi/stage"',
)
NATIVE = block("service", 'name = "app"', 'task = "main"', block("connect", "native = true"))
DOCKER_IN_BRIDGE = job(group=bridge(), task=docker.container(docker.IDLE))
DANGLING = block("dangling_containers", 'period = "5s"', 'creation_grace = "1m"')
DOCKER_GC = block("config", block("gc", "image = false", DANGLING))
CONSUL_KEY = '{{ key "app/greeting" }}'
WEIGHT = block("affinity", 'attribute = "${node.datacenter}"', 'value = "dc1"', "weight = 10")

ALL_CASES = [
    Case(
        "raft-protocol",
        "1.3.14",
        "1.4.9",
        refusal="raft_protocol must be 3",
        config=block("server", "raft_protocol = 2"),
    ),
    Case(
        "numeric-constraints",
        "1.3.14",
        "1.4.9",
        placed("meta.rank"),
        config=block("client", block("meta", 'rank = "10"')),
        job=job(top=constraint("${meta.rank}", "<", "9"), star=True),
    ),
    Case(
        "service-of-other-task",
        "1.3.14",
        "1.4.9",
        accepted("may only specify task the service belongs to"),
        job=stored(task=IDLE + nomad_service('task = "other"')),
    ),
    Case(
        "stopping-allocations",
        "1.3.14",
        "1.4.9",
        reuses_room_of_stopping_task,
        job=job(task=IDLE + 'shutdown_delay = "15s"', resources="memory = 5000", star=True),
    ),
    Case("rejoin-after-leave", "1.4.9", "1.5.0", rejoins_after_leaving),
    Case("datacenter-star", "1.4.9", "1.5.0", refusal="'*'", config='datacenter = "dc*1"'),
    Case(
        "datacenter-wildcards",
        "1.4.9",
        "1.5.0",
        placed("No nodes", before=False),
        job=job(datacenters=["d*"]),
    ),
    Case(
        "pause-containers-removed",
        "1.4.9",
        "1.5.0",
        pause_container_stays,
        config=block('plugin "docker"', DOCKER_GC),
        job=job(group=bridge(), task=docker.container(docker.IDLE), star=True),
    ),
    Case("keyring-commands", "1.4.9", "1.5.0", command("keygen", error="Usage")),
    Case("blocked-metric", "1.4.9", "1.5.0", counts_blocked),
    Case(
        "artifact-sandbox",
        "1.4.9",
        "1.5.6",
        prints("downloaded", "failed to download artifact"),
        job=echo(
            "downloaded",
            block("artifact", 'source = "git::ssh://git@localhost/repo"\ndestination = "repo"'),
            star=True,
        ),
    ),
    Case(
        "distinct-hosts-false",
        "1.5.0",
        "1.5.6",
        placed("distinct_hosts", before=False),
        job=job(count=2, top=constraint("", "distinct_hosts", "false")),
    ),
    Case(
        "kill-timeout-over-deadline",
        "1.5.0",
        "1.5.6",
        accepted("longer than the group's"),
        job=job(task=IDLE + 'kill_timeout = "20m"'),
    ),
    Case(
        "policy-without-label",
        "1.5.6",
        "1.6.3",
        token_may("GET", "/v1/nodes", ""),
        policy=block("namespace", 'policy = "read"') + READS_NODES,
    ),
    Case(
        "evaluate-needs-submit",
        "1.5.6",
        "1.6.3",
        token_may("PUT", "/v1/job/evaluate-needs-submit/evaluate", "403"),
        policy=block('namespace "default"', 'policy = "read"'),
        job=job(),
    ),
    Case(
        "nomad-check-skips-tls",
        "1.5.6",
        "1.6.3",
        accepted("tls_skip_verify may only be set"),
        job=stored(group=jobs.port("http") + nomad_service('port = "http"', HTTPS_CHECK)),
    ),
    Case(
        "bridge-subnet",
        "1.5.6",
        "1.9.7",
        refusal="bridge_network_subnet",
        config=block("client", 'bridge_network_subnet = "172.26.64.0"'),
    ),
    Case(
        "raw-exec-memory",
        "1.6.3",
        "1.7.7",
        lambda site, row: site.outcome(row).strip() != str(32 << 20),
        job=echo(f"$(cat {MEMORY_LIMIT}/memory.limit_in_bytes)"),
    ),
    Case(
        "raw-exec-over-memory",
        "1.6.3",
        "1.7.7",
        prints("alive", "137"),
        job=job(group=ONCE, task=jobs.command("python3", "-c", f"{UPLOAD}; time.sleep(86400)")),
    ),
    Case(
        "no-cgroups-ignored",
        "1.6.3",
        "1.7.7",
        lambda site, row: "nomad" not in site.outcome(row),
        config=raw_exec("no_cgroups = true"),
        also="no-cgroups",
        job=echo("$(grep freezer /proc/self/cgroup)"),
    ),
    Case(
        "cgroup-parent",
        "1.6.3",
        "1.7.7",
        prints(":/work/", ":/nomad/"),
        config=block("client", 'cgroup_parent = "/work"'),
        job=busybox("grep cpuset /proc/self/cgroup"),
    ),
    attribute_case("cgroup-attributes", "1.6.3", "1.7.7", "unique.cgroup.mountpoint"),
    Case(
        "distinct-hosts-namespaces",
        "1.6.3",
        "1.7.7",
        avoids_namesake,
        job=job(top=constraint("", "distinct_hosts", "true")),
    ),
    Case("signing-algorithm", "1.6.3", "1.7.7", signs_without_rsa_until_rotated),
    Case(
        "csi-directories",
        "1.6.3",
        "1.7.7",
        accepted("must not be a subdirectory"),
        job=stored(task=docker.container(docker.IDLE) + CSI_DIRECTORIES),
    ),
    Case(
        "execute-template",
        "1.6.3",
        "1.9.7",
        prints("rendered", "function is disabled"),
        job=renders('{{ define "a" }}b{{ end }}{{ executeTemplate "a" }}'),
    ),
    Case(
        "no-cgroups", "1.7.7", "1.9.7", refusal="no_cgroups", config=raw_exec("no_cgroups = false")
    ),
    Case(
        "cipher-suites",
        "1.7.7",
        "1.9.7",
        refusal="unsupported TLS cipher",
        config=block("tls", 'tls_cipher_suites = "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256"'),
    ),
    Case(
        "prefer-server-ciphers",
        "1.7.7",
        "1.9.7",
        refusal="tls_prefer_server_cipher_suites",
        config=block("tls", "tls_prefer_server_cipher_suites = true"),
    ),
    Case(
        "cni-constraints",
        "1.7.7",
        "1.9.7",
        placed("plugins.cni.version"),
        job=job(datacenters=["edge"], group=bridge()),
    ),
    Case("old-clients", "1.7.7", "1.9.7", worker_heartbeats),
    Case(
        "policy-path-with-slash",
        "1.7.7",
        "1.9.7",
        token_may("GET", "/v1/nodes", ""),
        policy=READS_NODES
        + block(
            'namespace "default"',
            block("variables", block('path "/app"', 'capabilities = ["read"]')),
        ),
    ),
    Case(
        "rotate-needs-flag",
        "1.7.7",
        "1.9.7",
        command("operator", "root", "keyring", "rotate", error="-prepublish"),
    ),
    Case("keyring-in-raft", "1.7.7", "1.9.7", keeps_keystore),
    Case("infra-image", "1.7.7", "1.9.7", old_pause_image, job=DOCKER_IN_BRIDGE),
    Case("hcl1", "1.7.7", "1.9.7", accepted("hcl1", "-hcl1"), job=job(), run_flags=["-hcl1"]),
    Case(
        "native-without-port",
        "1.7.7",
        "1.9.7",
        accepted("requires setting the port"),
        job=stored(group=bridge() + NATIVE),
        also="sidecar-token",
    ),
    Case(
        "env-denylist", "1.7.7", "1.9.7", prints("inherited", "has"), job=echo("has $VAULT_LICENSE")
    ),
    attribute_case("address-attributes", "1.7.7", "1.9.7", "nomad.advertise.address"),
    Case(
        "implicit-task-identity",
        "1.7.7",
        "1.11.3",
        gets_identity,
        config=block("consul", block("task_identity", 'aud = ["consul.io"]', 'ttl = "1h"')),
        job=stored(task=IDLE + template(CONSUL_KEY)),
    ),
    Case("sidecar-token", "1.9.7", "1.11.3", sidecar_has_token, job=connect_job("sidecar-token")),
    Case(
        "template-token", "1.9.7", "1.11.3", prints("rendered", "kv.block"), job=renders(CONSUL_KEY)
    ),
    Case(
        "vault-token",
        "1.9.7",
        "1.11.3",
        task_has_vault_token,
        job=job(task=IDLE + block("vault", 'policies = ["default"]')),
    ),
    Case(
        "server-vault-token",
        "1.9.7",
        "1.11.3",
        task_has_vault_token,
        config=VAULT,
        only_in_files=True,
    ),
    Case(
        "vault-task-token-ttl",
        "1.9.7",
        "1.11.3",
        agent_reports('"7h"'),
        config=block("vault", 'task_token_ttl = "7h"'),
    ),
    Case(
        "vault-allow-unauthenticated",
        "1.9.7",
        "1.11.3",
        asks_submitter_for("VAULT_TOKEN", "missing Vault token"),
        config=block("vault", "allow_unauthenticated = false"),
        job=stored(task=IDLE + block("vault", 'policies = ["default"]')),
    ),
    Case(
        "consul-allow-unauthenticated",
        "1.9.7",
        "1.11.3",
        asks_submitter_for("CONSUL_HTTP_TOKEN", "onsul token"),
        config=block("consul", "allow_unauthenticated = false"),
        job=stored(group=block("service", 'name = "app"')),
    ),
    Case(
        "token-keys-in-job",
        "1.9.7",
        "1.11.3",
        accepted("vault_token"),
        job=stored(top='vault_token = ""'),
    ),
    Case(
        "token-flags",
        "1.9.7",
        "1.11.3",
        refusal="flag provided but not defined",
        flags=["-vault-allow-unauthenticated=false"],
        only_in_files=True,
    ),
    Case(
        "num-schedulers",
        "1.9.7",
        "1.11.3",
        refusal="number of schedulers",
        config=block("server", "num_schedulers = {more_than_cpus}"),
    ),
    Case(
        "keyring-label",
        "1.9.7",
        "1.11.3",
        refusal="keyring",
        config=block('keyring "aeed"', "active = false") + block('keyring "aead"', "active = true"),
        only_in_files=True,
    ),
    Case(
        "plugin-without-block",
        "1.9.7",
        "1.11.3",
        loads_plugin,
        config='plugin_dir = "/run/plugins"',
    ),
    Case("affinity-in-place", "1.9.7", "1.11.3", replaces_for_affinity, job=job(top=WEIGHT)),
    Case("peer-address-flag", "1.9.7", "1.11.3", has_peer_address_flag),
    Case(
        "sprig-functions",
        "1.9.7",
        "1.11.3",
        prints("rendered", "not defined"),
        job=renders("{{ if sprig_now }}{{ end }}"),
    ),
    Case("allocation-metrics", "1.9.7", "1.11.3", collects_usage, job=job()),
    Case(
        "workload-policy-prefix",
        "1.9.7",
        "1.11.3",
        gets_policy_of_prefix,
        job=echo("$NOMAD_TOKEN", block("identity", "env = true")),
    ),
    Case(
        "lifecycle-without-hook",
        "1.9.7",
        "1.11.3",
        accepted("hook"),
        job=stored(task=IDLE + block("lifecycle")),
    ),
    Case(
        "task-named-alloc",
        "1.9.7",
        "1.11.3",
        accepted("cannot be named"),
        job=stored().replace('task "main"', 'task "alloc"'),
    ),
    Case(
        "sysbatch-reschedule",
        "1.9.7",
        "1.11.3",
        accepted("should not have a reschedule policy"),
        job=stored(group=ONCE).replace('"batch"', '"sysbatch"'),
    ),
    Case("job-max-count", "1.9.7", "1.11.3", accepted("job_max_count"), job=stored(count=50001)),
    Case("policy-unknown-key", "1.9.7", "1.11.3", policy_is_accepted),
    Case(
        "broker-metric-labels",
        "1.9.7",
        "1.11.3",
        labels_dispatched_run,
        job=stored(task=shell("true")),
    ),
    Case(
        "disk-free-mb",
        "1.9.7",
        "1.11.3",
        offers_disk_free_mb,
        config=block("client", "disk_total_mb = 50000", "disk_free_mb = 40000"),
    ),
    attribute_case("free-disk-attribute", "1.9.7", "1.11.3", "unique.storage.bytesfree"),
    Case(
        "qemu-kvm",
        "1.9.7",
        "1.11.3",
        prints("-cpu host", "-enable-kvm"),
        job=qemu('accelerator = "kvm"'),
    ),
    Case("qemu-paths", "1.9.7", "1.11.3", prints("in /alloc", "in /run/nomad/"), job=qemu()),
    Case(
        "constraint-attribute",
        "1.9.7",
        "1.11.3",
        accepted("unsupported attribute"),
        job=stored(top=constraint("${node.name}", "!=", "a")),
    ),
    # The cases from here on cut the worker off.
    Case(
        "max-client-disconnect",
        "1.9.7",
        "1.11.3",
        keeps_when_cut_off,
        job=on_worker("stays", 'max_client_disconnect = "1h"'),
    ),
    Case(
        "stop-after-client-disconnect",
        "1.9.7",
        "1.11.3",
        stops_when_cut_off,
        # Longer than the time between two heartbeats, or the task would stop by itself.
        job=on_worker("stops", 'stop_after_client_disconnect = "25s"'),
    ),
    Case(
        "prevent-reschedule-on-lost",
        "1.9.7",
        "1.11.3",
        when_cut_off("unknown", after=["lost", "running"]),
        job=on_worker("alone", "prevent_reschedule_on_lost = true"),
    ),
    Case(
        "disconnect-follows-reschedule",
        "1.9.7",
        "1.11.3",
        when_cut_off("unknown", "running", after=["unknown"]),
        job=on_worker("waits", block("disconnect", 'lost_after = "1h"'), ONCE),
    ),
    Case("reload-exits", "1.9.7", "1.11.3", survives_failed_reload),
]
