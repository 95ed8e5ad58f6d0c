#!/usr/bin/env python3
"""Times `nclu lint --offline` on generated job files, and `nomad job run -output` on each file.

It uses the Nomad on PATH, or --nomad. It contacts no agent. See docs/performance.md.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

TARGET = 0.1
JOB = """
variable "tag" {
  default = "1.@N@"
}
locals {
  ports = { http = 8080, metrics = 9100 }
}

job "app-@N@" {
  datacenters = ["dc1", "dc2"]

  constraint {
    attribute = "${attr.kernel.name}"
    value     = "linux"
  }
@GROUPS@
}
"""
GROUP = """
  group "part-@G@" {
    count = 2

    network {
      mode = "bridge"
      dynamic "port" {
        for_each = local.ports
        labels   = [port.key]
        content {
          to = port.value
        }
      }
    }

    service {
      name = "app-@N@-@G@"
      port = "http"
      tags = [for zone in ["a", "b"] : format("zone-%s", zone)]

      check {
        type     = "http"
        path     = "/health"
        interval = "10s"
        timeout  = "2s"
      }
    }

    task "main" {
      driver = "docker"

      config {
        image = "example/app:${var.tag}"
        ports = keys(local.ports)
      }
      env {
        LISTEN = "0.0.0.0:${NOMAD_PORT_http}"
      }
      resources {
        cpu    = 200
        memory = 256
      }
      template {
        destination = "local/app.conf"
        data        = <<-EOT
          level = {{ keyOrDefault "app-@N@/level" "info" }}
          {{ range service "db" }}
          server {{ .Address }}:{{ .Port }}
          {{ end }}
        EOT
      }
    }
  }
"""


def write_jobs(folder: Path, count: int) -> list[Path]:
    """Writes jobs of one to three groups, which are 70 to 180 lines long."""
    files = [folder / f"app-{number}.nomad.hcl" for number in range(count)]
    for number, file in enumerate(files):
        groups = "".join(GROUP.replace("@G@", str(group)) for group in range(1 + number % 3))
        file.write_text(JOB.replace("@GROUPS@", groups).replace("@N@", str(number)))
    return files


def timed(command: Sequence[str | Path]) -> tuple[float, bytes]:
    began = time.perf_counter()
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return time.perf_counter() - began, done.stdout


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nclu", default=Path(__file__).parent.parent / "target/release/nclu")
    parser.add_argument("--nomad", default="nomad")
    parser.add_argument("--files", type=int, default=1000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = write_jobs(Path(folder), options.files)
        ours, report = timed([options.nclu, "lint", "--offline", "--format=json", folder])
        if json.loads(report)["about"]["jobs"] != len(files):
            sys.exit("nclu did not read every job")
        theirs = sum(timed([options.nomad, "job", "run", "-output", file])[0] for file in files)
    print("| Job files | `nclu lint --offline` | `nomad job run -output` | Ratio | Target |")
    print("| --- | --- | --- | --- | --- |")
    print(f"| {len(files)} | {ours:.2f} s | {theirs:.1f} s | {ours / theirs:.3f} | {TARGET} |")
    return int(ours / theirs > TARGET)


if __name__ == "__main__":
    sys.exit(main())
