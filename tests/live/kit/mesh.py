"""Service mesh jobs that run one of two stand-ins for Envoy, and probes of their sidecars."""

from pathlib import Path
from typing import Any

from harness.api import wait
from harness.host import TOOLS, Host
from kit.hcl import block
from kit.jobs import bridge, command, job, listen
from kit.probes import alloc_file, only_failing_check

BUILTIN_PROXY = command(
    "python3", f"{TOOLS}/standins/builtin_proxy.py", "${attr.unique.network.ip-address}:8500"
)


def upstream(name: str, local_port: int) -> str:
    target = block("upstreams", f'destination_name = "{name}"', f"local_bind_port = {local_port}")
    return block("proxy", target)


def mesh_service(
    name: str, port: str, *settings: str, sidecar: str = "", proxy: str = BUILTIN_PROXY
) -> str:
    """A service with a sidecar that carries real traffic. `sidecar` goes into sidecar_service."""
    connect = block("connect", block("sidecar_service", sidecar), block("sidecar_task", proxy))
    return block("service", f'name = "{name}"', f'port = "{port}"', *settings, connect)


def connect_job(name: str, token: str = "") -> str:
    """A web server whose sidecar connects to Consul as Envoy does. Both tasks get `token`."""
    env = block("env", f'CONSUL_HTTP_TOKEN = "{token}"') if token else ""
    envoy = command(
        "python3", f"{TOOLS}/standins/envoy.py", f"${{NOMAD_PORT_connect_proxy_{name}}}"
    )
    service = mesh_service(name, "9002", proxy=envoy + env)
    return job(name, group=bridge() + service, task=listen("9002", "127.0.0.1") + env)


def answers(host: Host, job: str, port: int) -> bool:
    """Whether an HTTP request to this loopback port succeeds inside the job's allocation."""
    inside = ["nsenter", f"--net=/run/netns/{host.allocs(job)[0]['ID']}"]
    done = host.run(*inside, "curl", "-sfm3", f"http://127.0.0.1:{port}", check=False)
    return done.returncode == 0


def sidecar_file(host: Host, alloc: Any, name: str) -> Path:
    """A file in the secrets directory of the sidecar of a `connect_job`."""
    return alloc_file(host, alloc, f"connect-proxy-{alloc['JobID']}/secrets/{name}")


def wait_sidecar_denied(host: Host, alloc: Any) -> None:
    """Waits until Consul has refused the sidecar, and proves that the sidecar got no token."""
    job = alloc["JobID"]
    log = alloc_file(host, alloc, f"alloc/logs/connect-proxy-{job}.stderr.0")
    wait("Consul refuses the sidecar", lambda: "7, permission denied" in log.read_text())
    assert not sidecar_file(host, alloc, "si_token").exists()
    assert '"value": ""' in sidecar_file(host, alloc, "envoy_bootstrap.json").read_text()
    only_failing_check(host, f"{job}-sidecar-proxy")


def wait_sidecar_token(host: Host, alloc: Any) -> str:
    """Waits until the sidecar has its own token, and the token is in its bootstrap file."""
    token = wait("the sidecar has a token", sidecar_file(host, alloc, "si_token").read_text)
    bootstrap = sidecar_file(host, alloc, "envoy_bootstrap.json")
    wait("the bootstrap file holds the token", lambda: token in bootstrap.read_text())
    return token
