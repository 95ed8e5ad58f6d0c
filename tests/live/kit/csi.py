"""Jobs that run the stand-in CSI plugin, and probes of the plugin's state in Nomad."""

import json
from collections.abc import Sequence

from harness.api import wait
from harness.host import TOOLS, Host

PLUGIN = f"{TOOLS}/standins/csi_plugin.py"
APART = """
        constraint {
          distinct_hosts = true
        }
"""


def plugin_group(
    name: str, kind: str, plugin: str, count: int = 1, flags: Sequence[str] = ()
) -> str:
    return f"""
      group "{name}" {{
        count = {count}
{"" if kind == "node" else APART}
        task "plugin" {{
          driver       = "raw_exec"
          kill_timeout = "20s"

          config {{
            command = "python3"
            args    = {json.dumps([PLUGIN, *flags])}
          }}

          csi_plugin {{
            id        = "{plugin}"
            type      = "{kind}"
            mount_dir = "/csi"
          }}
        }}
      }}
"""


def plugin_job(name: str, kind: str, plugin: str, count: int = 1, flags: Sequence[str] = ()) -> str:
    """A node plugin runs on every node, other kinds `count` times."""
    return f"""
    job "{name}" {{
      datacenters = ["dc1"]
      type        = "{"system" if kind == "node" else "service"}"

      update {{
        min_healthy_time = "1s"
      }}
{plugin_group(kind, kind, plugin, count, flags)}    }}
    """


def volume(name: str, plugin: str) -> str:
    """The specification with which `nomad volume register` adds a volume."""
    return f"""
    id          = "{name}"
    name        = "{name}"
    type        = "csi"
    plugin_id   = "{plugin}"
    external_id = "disk-0001"

    capability {{
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }}
    """


def counts(host: Host, plugin: str) -> tuple[str, str]:
    """Controllers and nodes, each as "healthy/expected"."""
    found = host.nomad.get(f"/v1/plugin/csi/{plugin}")
    return (
        f"{found['ControllersHealthy']}/{found['ControllersExpected']}",
        f"{found['NodesHealthy']}/{found['NodesExpected']}",
    )


def wait_counts(host: Host, plugin: str, controllers: str, nodes: str) -> None:
    what = f"{plugin} has {controllers} controllers and {nodes} nodes"
    wait(what, lambda: counts(host, plugin) == (controllers, nodes))
