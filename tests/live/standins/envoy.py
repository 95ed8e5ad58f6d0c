"""Stands in for the Envoy sidecar of a Connect service. It carries no traffic.

Like Envoy, it reads the bootstrap file Nomad wrote, asks the real Consul agent for its
configuration with the token in that file, and opens its port only once Consul has answered.
"""

import json
import os
import socket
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


def connect(bootstrap: dict[str, Any]) -> Any:
    target = f"unix://{os.environ['NOMAD_ALLOC_DIR']}/tmp/consul_grpc.sock"
    if not (tls := bootstrap["static_resources"]["clusters"][0].get("tls_context")):
        return grpc.insecure_channel(target)
    ca = tls["common_tls_context"]["validation_context"]["trusted_ca"]["inline_string"]
    options = [("grpc.ssl_target_name_override", "localhost")]
    return grpc.secure_channel(target, grpc.ssl_channel_credentials(ca.encode()), options)


def fetch_configuration(bootstrap: dict[str, Any]) -> None:
    node = field(1, bootstrap["node"]["id"]) + field(2, bootstrap["node"]["cluster"])
    headers = bootstrap["dynamic_resources"]["ads_config"]["grpc_services"]["initial_metadata"]
    done = threading.Event()

    def requests() -> Iterator[bytes]:
        yield field(2, node) + field(4, CLUSTERS)
        done.wait()

    try:
        with connect(bootstrap) as channel:
            metadata = [(header["key"], header["value"]) for header in headers]
            next(channel.stream_stream(DISCOVERY)(requests(), metadata=metadata, timeout=5))
    finally:
        done.set()


def main() -> None:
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
    with socket.create_server(("0.0.0.0", int(sys.argv[1]))) as listener:
        while True:
            listener.accept()[0].close()


if __name__ == "__main__":
    main()
