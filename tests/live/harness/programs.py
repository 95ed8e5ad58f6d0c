"""Installs, once, what the live tests run: system tools, Python packages, Nomad and Consul."""

import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LIVE = Path(__file__).resolve().parents[1]
REPOSITORY = LIVE.parents[1]
CACHE = Path(os.environ.get("NCLU_LIVE_CACHE", "/var/tmp/nclu-live"))
PYTHON_PACKAGES = CACHE / "python"
NOMAD_LATEST = "1.11.3"
ON_PATH = "installed"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DEBIAN_PACKAGES = {
    "containernetworking-plugins": "/usr/lib/cni/bridge",
    "curl": "curl",
    "fish": "fish",
    "iproute2": "ip",
    "iptables": "iptables",
    "jq": "jq",
    "procps": "pgrep",
    "socat": "socat",
    "time": "time",
    "tmux": "tmux",
    "zsh": "zsh",
}


@contextmanager
def _install_lock() -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(*argv: str | Path) -> None:
    subprocess.run(argv, check=True, stdout=sys.stderr)


def install_tools() -> None:
    """Installs the system tools and Python packages that are missing."""
    if os.geteuid():
        sys.exit("the live tests make network namespaces, which needs root")
    with _install_lock():
        packages = DEBIAN_PACKAGES.items()
        if missing := [name for name, tool in packages if not shutil.which(tool, path=SYSTEM_PATH)]:
            _install("apt-get", "update", "-qq")
            _install("apt-get", "install", "-qqy", "--no-install-recommends", *missing)
        wanted, installed = LIVE / "requirements.txt", PYTHON_PACKAGES / "requirements.txt"
        if not installed.exists() or installed.read_text() != wanted.read_text():
            pip = [sys.executable, "-m", "pip", "install", "-q", "--upgrade"]
            _install(*pip, "--target", PYTHON_PACKAGES, "-r", wanted)
            shutil.copy(wanted, installed)
    sys.path.append(str(PYTHON_PACKAGES))


def nclu(profile: str) -> Path:
    """Builds this checkout's nclu."""
    subprocess.run(["cargo", "build", "-q", "--profile", profile], cwd=REPOSITORY, check=True)
    target = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
    return target / ("debug" if profile == "dev" else profile) / "nclu"


def agents(nomad_version: str) -> list[Path]:
    """The Nomad and Consul programs: conda-forge's, or without micromamba those on PATH."""
    if nomad_version == ON_PATH or not shutil.which("micromamba"):
        return [_on_path("nomad"), _on_path("consul")]
    return [_conda("nomad", nomad_version), _consul()]


def _on_path(name: str) -> Path:
    return Path(shutil.which(name) or sys.exit(f"install micromamba, or put {name} on PATH"))


def _conda(name: str, version: str) -> Path:
    prefix = CACHE / f"{name}-{version}"
    program = prefix / "bin" / name
    with _install_lock():
        if not program.exists():
            create = ["micromamba", "create", "-qy", "-c", "conda-forge"]
            _install(*create, "-p", prefix, f"{name}={version}")
    return program


def _consul() -> Path:
    """A Consul 1.7.3 that reports itself as 1.8.3.

    conda-forge has no newer Consul, and Nomad places Consul services and Connect jobs only on
    nodes that report 1.8.0 or later. Only the version string differs: what Consul added from
    1.8 on (ingress gateways, JWT auth methods, grpc_tls, ...) is absent.
    """
    original, program = _conda("consul", "1.7.3"), CACHE / "consul-as-1.8.3" / "consul"
    with _install_lock():
        if not program.exists():
            program.parent.mkdir(exist_ok=True)
            staged = program.with_suffix(".new")
            staged.write_bytes(original.read_bytes().replace(b"1.7.3", b"1.8.3"))
            staged.chmod(0o755)
            staged.rename(program)
    return program
