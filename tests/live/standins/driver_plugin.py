"""A task driver plugin that Nomad loads and finds healthy. It cannot run a task."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from wire import field

DRIVER, HEALTHY = 2, 2
INFO = field(1, DRIVER) + field(2, "v0.1.0") + field(3, "0.1.0") + field(4, "hello")
done = threading.Event()


def answer(reply: bytes) -> grpc.RpcMethodHandler:
    return grpc.unary_unary_rpc_method_handler(lambda request, context: reply)


def stream(*replies: bytes) -> grpc.RpcMethodHandler:
    def send(request: bytes, context: grpc.ServicerContext) -> Iterator[bytes]:
        yield from replies
        done.wait()

    return grpc.unary_stream_rpc_method_handler(send)


def shut_down(request: bytes, context: grpc.ServicerContext) -> bytes:
    done.set()
    return b""


SERVICES = {
    "hashicorp.nomad.plugins.base.proto.BasePlugin": {
        "PluginInfo": answer(INFO),
        "ConfigSchema": answer(b""),
        "SetConfig": answer(b""),
    },
    "hashicorp.nomad.plugins.drivers.proto.Driver": {
        "Capabilities": answer(field(1, b"")),
        "Fingerprint": stream(field(2, HEALTHY)),
        "TaskEvents": stream(),
    },
    "plugin.GRPCController": {"Shutdown": grpc.unary_unary_rpc_method_handler(shut_down)},
}


def main() -> None:
    socket = f"/run/plugin-{os.getpid()}.sock"
    handlers = [grpc.method_handlers_generic_handler(*service) for service in SERVICES.items()]
    server = grpc.server(ThreadPoolExecutor(8), handlers)
    server.add_insecure_port(f"unix:{socket}")
    server.start()
    print(f"1|2|unix|{socket}|grpc", flush=True)
    done.wait()
    server.stop(grace=1).wait()


main()
