"""A small server with one peculiarity that a health check can get wrong: web.py MODE PORT.

The TLS modes read cert.pem and key.pem from /etc/web.
"""

import socketserver
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MODE, PORT = sys.argv[1], int(sys.argv[2])


class Page(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        status, body = 200, b"ok"
        if MODE == "virtual-host" and self.headers["Host"] != "shop.test":
            status, body = 400, b"Invalid host header"
        elif MODE == "redirects" and self.path != "/health":
            status = 301
        self.send_response(status)
        self.send_header("Location", f"https://{self.headers['Host'].split(':')[0]}/")
        self.end_headers()
        self.wfile.write(body)


class Greeting(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        self.rfile.readline()
        self.wfile.write(b"-ERR unknown command\r\n")
        self.rfile.read()


def serve_grpc() -> None:
    import grpc

    server = grpc.server(ThreadPoolExecutor(1))
    server.add_insecure_port(f"0.0.0.0:{PORT}")
    server.start()
    server.wait_for_termination()


class Server(ThreadingHTTPServer):
    def handle_error(self, request: object, client_address: object) -> None:
        time.sleep(1)  # a reset must not overtake the TLS alert


def serve_http() -> None:
    server = Server(("", PORT), Page)
    if MODE in ("tls", "mutual"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("/etc/web/cert.pem", "/etc/web/key.pem")
        if MODE == "mutual":
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations("/etc/web/cert.pem")
        server.socket = context.wrap_socket(
            server.socket, server_side=True, do_handshake_on_connect=False
        )
    server.serve_forever()


if MODE == "grpc":
    serve_grpc()
elif MODE == "database":
    socketserver.ThreadingTCPServer(("", PORT), Greeting).serve_forever()
else:
    serve_http()
