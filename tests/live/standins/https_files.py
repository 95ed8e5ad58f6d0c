"""Serves a directory over HTTPS. Arguments: the directory, the port, the certificate, its key."""

import ssl
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

directory, port, certificate, key = sys.argv[1:]
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(certificate, key)
handler = partial(SimpleHTTPRequestHandler, directory=directory)
server = ThreadingHTTPServer(("", int(port)), handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
