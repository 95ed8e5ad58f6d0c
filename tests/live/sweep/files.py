"""The files of the reference cluster, and where they go."""

from dataclasses import dataclass
from pathlib import Path

from kit.hcl_lines import parse

REFERENCE = Path(__file__).parent / "reference"
HOSTS = ("server", "worker-1", "worker-2")
JOB_FILES = {
    # Written as the changed files are, so that a template's indentation is no change.
    file.name.split(".")[0]: parse(file.read_text()).text()
    for file in sorted((REFERENCE / "jobs").iterdir())
}
OBJECTS = (REFERENCE / "objects.hcl").read_text()
PLACEMENT = (REFERENCE / "placement.nomad.hcl").read_text()


@dataclass(frozen=True)
class ConfigFile:
    host: str
    program: str
    path: str
    text: str


def _config_file(host: str, file: Path) -> ConfigFile:
    program = "nomad" if file.stem == "site" else file.stem
    return ConfigFile(host, program, f"/etc/{program}.d/{file.name}", file.read_text())


CONFIG_FILES = [
    _config_file(host, file)
    for host in HOSTS
    for folder in sorted({host, host.split("-")[0]})
    for file in sorted((REFERENCE / folder).iterdir())
]
