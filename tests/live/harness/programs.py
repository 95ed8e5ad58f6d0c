"""Installs, once, what the live tests run: system tools, Python packages and the agents."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

LIVE = Path(__file__).resolve().parents[1]
REPOSITORY = LIVE.parents[1]
CACHE = Path(os.environ.get("NCLU_LIVE_CACHE", "/var/tmp/nclu-live"))
PYTHON_PACKAGES = CACHE / "python"
NOMAD_LATEST = "1.11.3"
CONSUL_VERSION = "1.8.7+dfsg1-2+b3"
CONSUL_SHA256 = "e4e888bba104daba1d9161f49bfc52649a7e4efd45b1a7ead5bc54f2cb9c89d9"
ON_PATH = "installed"
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
DEBIAN_PACKAGES = {
    "containernetworking-plugins": "/usr/lib/cni/bridge",
    "curl": "curl",
    "fish": "fish",
    "iproute2": "ip",
    "iptables": "iptables",
    "nftables": "nft",
    "jq": "jq",
    "openssl": "openssl",
    "procps": "pgrep",
    "socat": "socat",
    "time": "time",
    "tmux": "tmux",
    "zsh": "zsh",
}
# Installed only for a scenario that runs containers. Their services need not run.
CONTAINER_PACKAGES = {
    "busybox-static": "/usr/share/doc/busybox-static/copyright",  # "busybox" has the same program
    "docker-registry": "docker-registry",
    "docker.io": "dockerd",
    "systemd": "systemd-cat",
}


@contextmanager
def _install_lock() -> Iterator[None]:
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(*argv: str | Path, cwd: Path | None = None) -> None:
    subprocess.run(argv, cwd=cwd, check=True, stdout=sys.stderr)


def _install_debian(packages: Mapping[str, str]) -> None:
    """Installs each package whose program or file is missing."""

    def found(file: str) -> bool:
        return shutil.which(file, os.F_OK, SYSTEM_PATH) is not None

    if missing := [name for name, file in packages.items() if not found(file)]:
        _install("apt-get", "update", "-qq")
        _install("apt-get", "install", "-qqy", "--no-install-recommends", *missing)


def install_packages(packages: Mapping[str, str]) -> None:
    with _install_lock():
        _install_debian(packages)


def install_tools() -> None:
    """Installs the system tools and Python packages that are missing."""
    if os.geteuid():
        sys.exit("the live tests make network namespaces, which needs root")
    with _install_lock():
        _install_debian(DEBIAN_PACKAGES)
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
    """Nomad from conda-forge and Consul from Debian. Without micromamba, the programs on PATH."""
    if nomad_version == ON_PATH or not shutil.which("micromamba"):
        return [_on_path("nomad"), _on_path("consul")]
    return [_conda("nomad", nomad_version), _consul()]


def from_conda(name: str, version: str) -> Path:
    """The program of a conda-forge package. Without micromamba, the one on PATH."""
    return _conda(name, version) if shutil.which("micromamba") else _on_path(name)


def older_nomad(version: str) -> Path:
    """A second Nomad, as the program `older-nomad`."""
    program = _conda("nomad", version)
    link = program.with_name("older-nomad")
    with _install_lock():
        if not link.exists():
            link.symlink_to(program)
    return link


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
    """Consul from Debian 11. Nomad's services need Consul 1.8, and conda-forge's is older."""
    program = CACHE / f"consul-{CONSUL_VERSION}" / "consul"
    with _install_lock():
        if not program.exists():
            with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
                folder = Path(scratch)
                package = _download_from_debian(f"consul={CONSUL_VERSION}", "bullseye", folder)
                if hashlib.sha256(package.read_bytes()).hexdigest() != CONSUL_SHA256:
                    sys.exit(f"{package.name} does not have the SHA-256 of the amd64 package")
                _install("dpkg-deb", "--extract", package, folder / "files")
                (folder / "files/usr/bin").rename(program.parent)
    return program


def _download_from_debian(package: str, release: str, folder: Path) -> Path:
    """Downloads a package of another release from this machine's mirror, installing nothing."""
    _install("apt-get", "update", "-qq")  # apt names only the mirrors whose lists it has
    ask = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(ask, text=True).split()
    if not mirrors:
        sys.exit(f"apt knows no Debian mirror: put the agents on PATH, and use NAME@{ON_PATH}")
    (folder / "lists/partial").mkdir(parents=True)
    (folder / "sources.list").write_text(f"deb {mirrors[0]} {release} main\n")
    settings = {
        "Dir::Etc::SourceList": folder / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": folder / "lists",
        "Dir::Cache": folder,
        "APT::Sandbox::User": "root",  # apt's own user cannot write to the folder
    }
    apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
    _install(*apt, "update")
    _install(*apt, "download", package, cwd=folder)
    return next(folder.glob("*.deb"))
