"""Short Nomad jobs, and the parts that they are made of."""

import json
from collections.abc import Sequence
from textwrap import dedent, indent

from kit.hcl import block


def command(program: str, *args: str) -> str:
    """The driver and config of a task."""
    config = block("config", f'command = "{program}"', f"args    = {json.dumps(args)}")
    return f'driver = "raw_exec"\n{config}'


def shell(script: str) -> str:
    return command("/bin/sh", "-c", script)


def listen(port: str = "${NOMAD_PORT_http}", address: str = "0.0.0.0") -> str:
    """A task that answers HTTP requests."""
    return command("python3", "-m", "http.server", "-d", "local", "-b", address, port)


SLEEP = "exec sleep 86400"
IDLE = shell(SLEEP)
REVERT_AT_ONCE = 'auto_revert = true\nprogress_deadline = "0s"'  # at the first unhealthy allocation
NEVER_RESTART = block("restart", "attempts = 0", 'mode = "fail"')
KEEP_TRYING = block(
    "restart", "attempts = 500", 'interval = "1h"', 'delay = "2s"', 'mode = "delay"'
)


def job(
    name: str,
    *,
    kind: str = "service",
    datacenters: Sequence[str] = ("dc1",),
    count: int = 1,
    top: str = "",
    group: str = "",
    update: str = "",
    healthy_after: str = "1s",
    task: str = IDLE,
    resources: str = "memory = 32",
) -> str:
    """A job with one group, "app", and one task, "main".

    `top` adds HCL to the job block, and `group` adds HCL to the group block.
    """
    return block(
        f'job "{name}"',
        f"datacenters = {json.dumps(list(datacenters))}",
        f'type        = "{kind}"',
        top,
        block(
            'group "app"',
            f"count = {count}" if count != 1 else "",
            block("update", f'min_healthy_time = "{healthy_after}"', update)
            if kind != "batch"
            else "",
            group,
            block('task "main"', task, block("resources", resources)),
        ),
    )


def lifecycle_task(name: str, hook: str, *task: str) -> str:
    """A further task of a group, which runs once at this point."""
    lifecycle = block("lifecycle", f'hook = "{hook}"')
    return block(f'task "{name}"', lifecycle, *task, block("resources", "memory = 32"))


def constraint(attribute: str, value: str) -> str:
    return block("constraint", f'attribute = "${{{attribute}}}"', f'value     = "{value}"')


def port(label: str, *settings: str) -> str:
    return block("network", block(f'port "{label}"', *settings))


def bridge(*ports: str) -> str:
    return block("network", 'mode = "bridge"', *ports)


def http_check(path: str = "/", *settings: str) -> str:
    timing = 'interval = "1s"\ntimeout = "3s"'
    return block("check", *settings, 'type = "http"', f'path = "{path}"', timing)


def http_service(*settings: str) -> str:
    """A dynamic port, and a service on it."""
    return port("http") + block("service", *settings, 'port = "http"')


def web_job(name: str, *service: str, datacenters: Sequence[str] = ("dc1",)) -> str:
    """A job that answers HTTP, and registers a checked service with these settings."""
    group = http_service(*service, http_check())
    return job(name, datacenters=datacenters, group=group, task=listen())


def template(text: str, *settings: str, file: str = "app.conf") -> str:
    data = f"data = <<-EOT\n{indent(dedent(text).strip(), '  ')}\nEOT"
    return block("template", f'destination = "local/{file}"', *settings, data)


def addresses(query: str) -> str:
    """Template text that writes one line for each instance that the query finds."""
    return '{{ range service "' + query + '" }}server {{ .Address }}:{{ .Port }}\n{{ end }}'
