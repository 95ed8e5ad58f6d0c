"""The sidecar task of an allocation: Consul's built-in proxy, set up as its registration says.

The proxy's own -sidecar-for would listen on the host's address, which a task in bridge mode does
not have. Nomad changes upstreams in place, so the proxy is restarted when its registration changes.
"""

import json
import os
import subprocess
import sys
import time
from urllib.request import Request, urlopen


def flags(agent: str) -> list[str]:
    headers = {"X-Consul-Token": os.environ.get("CONSUL_HTTP_TOKEN", "")}
    with urlopen(Request(f"http://{agent}/v1/agent/services", headers=headers)) as reply:
        services = json.load(reply).values()
    ours = (service for service in services if os.environ["NOMAD_ALLOC_ID"] in service["ID"])
    proxy = [service["Proxy"] for service in ours if service.get("Kind") == "connect-proxy"][0]
    return [
        f"-http-addr={agent}",
        f"-service={proxy['DestinationServiceName']}",
        f"-service-addr={proxy['LocalServiceAddress']}:{proxy['LocalServicePort']}",
        f"-listen=:{proxy['Config']['bind_port']}",
        *(
            f"-upstream={u['DestinationName']}:{u['LocalBindPort']}"
            for u in proxy.get("Upstreams", [])
        ),
    ]


def registered(agent: str) -> list[str]:
    while True:
        try:
            return flags(agent)
        except (OSError, LookupError):
            time.sleep(1)


def main(agent: str) -> None:
    while True:
        current = registered(agent)
        proxy = subprocess.Popen(["consul", "connect", "proxy", *current])
        try:
            while registered(agent) == current:
                time.sleep(2)
        finally:
            proxy.kill()
            proxy.wait()


if __name__ == "__main__":
    main(sys.argv[1])
