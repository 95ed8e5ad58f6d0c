"""Probes of a running cluster, with which scenarios prove a symptom or a recovery."""

import json
from pathlib import Path
from typing import Any

from harness.api import wait
from harness.host import Host

CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], sys.argv[2]), 2)"


def reaches(host: Host, address: str, port: int) -> bool:
    """Whether a TCP connection from this host is accepted."""
    return host.run("python3", "-c", CONNECT, address, str(port), check=False).returncode == 0


def newest_alloc(host: Host, job: str) -> Any:
    found = host.nomad.get(f"/v1/job/{job}/allocations")
    return sorted(found, key=lambda alloc: alloc["CreateIndex"])[-1]


def current_alloc(host: Host, job: str) -> Any:
    """Waits for a running allocation of the job's latest version."""

    def probe() -> Any:
        version = host.nomad.get(f"/v1/job/{job}")["Version"]
        return next((a for a in host.allocs(job) if a["JobVersion"] == version), None)

    return wait(f"the latest version of {job} runs", probe)


def replace_alloc(host: Host, job: str) -> Any:
    """Stops the job's allocation, and waits for its replacement."""
    old = current_alloc(host, job)["ID"]
    host.nomad.put(f"/v1/allocation/{old}/stop")
    return wait(f"{job} is replaced", lambda: [a for a in host.allocs(job) if a["ID"] != old])[0]


def alloc_file(host: Host, alloc: Any, path: str) -> Path:
    return host.path(f"/run/nomad/alloc/{alloc['ID']}/{path}")


def rendered(host: Host, job: str, file: str = "app.conf") -> str:
    """What a template wrote for the job's newest allocation, which must be on this host."""
    return alloc_file(host, newest_alloc(host, job), f"main/local/{file}").read_text()


def host_port(host: Host, alloc: Any, label: str) -> tuple[str, int]:
    """The address and port that the scheduler gave an allocation."""
    ports = host.nomad.get(f"/v1/allocation/{alloc['ID']}")["AllocatedResources"]["Shared"]["Ports"]
    return next((port["HostIP"], port["Value"]) for port in ports if port["Label"] == label)


def wait_blocked(host: Host, job: str, reason: str = "") -> None:
    """Waits for a blocked evaluation whose latest metrics, as JSON, contain `reason`."""

    def blocked() -> bool:
        evals = host.nomad.get(f"/v1/job/{job}/evaluations")
        failures = [e for e in evals if e.get("FailedTGAllocs")]
        latest = sorted(failures, key=lambda e: e["ModifyIndex"])[-1]["FailedTGAllocs"]
        text = json.dumps(latest)
        return reason in text and any(e["Status"] == "blocked" for e in evals)

    wait(f"{job} is blocked ({reason or 'for any reason'})", blocked)


def wait_template_blocked(host: Host, job: str, dependency: str) -> None:
    """Waits until the job's task is pending and reports the template's dependency as missing."""

    def blocked() -> bool:
        state = newest_alloc(host, job)["TaskStates"]["main"]
        last = state["Events"][-1]["DisplayMessage"]
        return state["State"] == "pending" and last.startswith("Missing:") and dependency in last

    wait(f"{job} waits for {dependency}", blocked)


def wait_deployed(host: Host, *jobs: str) -> None:
    """Waits until the current version of each job has been deployed successfully."""

    def deployed(job: str) -> bool:
        version = host.nomad.get(f"/v1/job/{job}")["Version"]
        latest = host.nomad.get(f"/v1/job/{job}/deployment")
        return (latest["JobVersion"], latest["Status"]) == (version, "successful")

    wait(f"these are deployed: {jobs}", lambda: all(map(deployed, jobs)))


def wait_running(host: Host, job: str, count: int = 1) -> None:
    """Waits until the job's newest version runs `count` times and the cluster is at rest."""

    def running() -> bool:
        version = host.nomad.get(f"/v1/job/{job}")["Version"]
        return [a["JobVersion"] for a in host.allocs(job)] == [version] * count

    wait(f"{job} has {count} running", running)
    wait_at_rest(host)


def wait_at_rest(host: Host) -> None:
    """Waits until the host's client heartbeats and nothing is being placed, started or stopped."""

    def seen(what: str, *fields: str) -> set[str]:
        found = host.nomad.get(f"/v1/{what}?namespace=*")
        return {"/".join(item[field] for field in fields) for item in found}

    def at_rest() -> bool:
        moving = {"run/pending", "stop/pending", "stop/running"}
        return not (
            seen("evaluations", "Status") & {"pending", "blocked"}
            or seen("deployments", "Status") & {"initializing", "running"}
            or seen("allocations", "DesiredStatus", "ClientStatus") & moving
        )

    def heartbeats() -> bool:
        client = host.nomad.get("/v1/agent/self")["stats"].get("client")
        return client is None or client["heartbeat_ttl"] != "0s"

    wait(f"{host.name} heartbeats", heartbeats)
    wait("the cluster is at rest", at_rest)


def passing(host: Host, service: str, kind: str = "service") -> Any:
    """The instances of a Consul service that templates and DNS return."""
    return host.consul.get(f"/v1/health/{kind}/{service}?passing")


def only_failing_check(host: Host, service: str) -> Any:
    """Waits until the only failing check is this service's, and this host's agent has run it.

    The output comes from the agent. While a check stays critical, the catalog's copy of the output
    is minutes behind.
    """

    def probe() -> Any:
        checks = [c for c in host.consul.get("/v1/health/state/any") if c["Status"] != "passing"]
        if [check["ServiceName"] for check in checks] != [service]:
            return None
        local = host.consul.get("/v1/agent/checks")[checks[0]["CheckID"]]
        return local["Output"] and local

    return wait(f"only a check of {service} fails", probe)


def wait_consul_green(host: Host) -> None:
    """Waits until every check passes, including the checks of Nomad's own agents."""

    def green() -> bool:
        # A restarted agent's checks are critical before the catalog shows them as critical.
        checks = [*host.consul.get("/v1/agent/checks").values()]
        checks += host.consul.get("/v1/health/state/any")
        nomad = any(check["ServiceName"] == "nomad-client" for check in checks)
        return nomad and all(check["Status"] == "passing" for check in checks)

    wait("every Consul check passes", green)


def wait_all_well(host: Host) -> None:
    wait_at_rest(host)
    wait_consul_green(host)
