"""Stands in for the Envoy sidecar of a Connect service. It carries no traffic.

Like Envoy, it reads the bootstrap file Nomad wrote, asks the real Consul agent for its
configuration with the token in that file, and opens its port only once Consul has answered.
"""

import json
import os
import select
import socket
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
from wire import field

DISCOVERY = "/envoy.service.discovery.v2.AggregatedDiscoveryService/StreamAggregatedResources"
CLUSTERS = "type.googleapis.com/envoy.api.v2.Cluster"


def relay(listener: socket.socket, path: str, context: ssl.SSLContext) -> None:
    """Carries one connection to Consul's socket, over TLS."""
    with listener, listener.accept()[0] as near, socket.socket(socket.AF_UNIX) as plain:
        plain.connect(path)
        with context.wrap_socket(plain, server_hostname="localhost") as far:
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(65536)):
                    return
                (far if source is near else near).sendall(data)


def consul_address(bootstrap: dict[str, Any]) -> str:
    """Envoy needs no ALPN, but the TLS of the grpc package does. So a relay adds the TLS."""
    path = f"{os.environ['NOMAD_ALLOC_DIR']}/tmp/consul_grpc.sock"
    if not (tls := bootstrap["static_resources"]["clusters"][0].get("tls_context")):
        return f"unix://{path}"
    ca = tls["common_tls_context"]["validation_context"]["trusted_ca"]["inline_string"]
    context = ssl.create_default_context(cadata=ca)
    context.maximum_version = ssl.TLSVersion.TLSv1_2  # 1.3 sends records that hold no data
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    threading.Thread(target=relay, args=(listener, path, context), daemon=True).start()
    return address


def fetch_configuration(bootstrap: dict[str, Any]) -> None:
    node = field(1, bootstrap["node"]["id"]) + field(2, bootstrap["node"]["cluster"])
    headers = bootstrap["dynamic_resources"]["ads_config"]["grpc_services"]["initial_metadata"]
    done = threading.Event()

    def requests() -> Iterator[bytes]:
        yield field(2, node) + field(4, CLUSTERS)
        done.wait()

    try:
        with grpc.insecure_channel(consul_address(bootstrap)) as channel:
            metadata = [(header["key"], header["value"]) for header in headers]
            next(channel.stream_stream(DISCOVERY)(requests(), metadata=metadata, timeout=5))
    finally:
        done.set()


def wait_for_configuration() -> None:
    bootstrap = json.loads(
        Path(os.environ["NOMAD_SECRETS_DIR"], "envoy_bootstrap.json").read_text()
    )
    while True:
        try:
            fetch_configuration(bootstrap)
            break
        except grpc.RpcError as error:
            code = error.code().value[0]
            print(f"gRPC config stream closed: {code}, {error.details()}", file=sys.stderr)
            time.sleep(1)


def main() -> None:
    wait_for_configuration()
    with socket.create_server(("0.0.0.0", int(sys.argv[1]))) as listener:
        while True:
            listener.accept()[0].close()


if __name__ == "__main__":
    main()
