"""A file server on a host, over HTTP and over HTTPS with a certificate from a private CA."""

from harness.api import wait
from harness.host import Host

NAME = "releases.test"
HTTP, HTTPS = f"http://{NAME}:8080", f"https://{NAME}:8443"
CA = "/run/releases/ca.pem"
SCRIPT = "exec sleep 86400\n"
ISSUE = f"""
    cd /run/releases
    new="openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365"
    $new -subj /CN=Releases -keyout ca.key -out ca.pem
    $new -subj /CN={NAME} -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \\
        -addext subjectAltName=DNS:{NAME} -addext basicConstraints=CA:FALSE
"""
SERVE = """
    import functools, http.server, ssl, threading

    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory="/run/releases/www")
    plain, secure = (http.server.ThreadingHTTPServer(("", port), files) for port in (8080, 8443))
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("/run/releases/cert.pem", "/run/releases/key.pem")
    secure.socket = tls.wrap_socket(secure.socket, server_side=True)
    threading.Thread(target=plain.serve_forever).start()
    secure.serve_forever()
"""


def start(host: Host) -> None:
    """Serves /app.sh. Only this host knows the server's name."""
    host.write("/etc/hosts", f"127.0.0.1 localhost\n{host.ip} {NAME} {NAME}.\n")
    host.write("/run/releases/www/app.sh", SCRIPT)
    host.write("/run/releases/serve.py", SERVE)
    host.run("sh", "-ec", ISSUE)
    host.start("releases", "python3", "/run/releases/serve.py")
    fetch = ["curl", "-sfm3", "--cacert", CA, f"{HTTPS}/app.sh"]
    wait("the file server answers", lambda: host.run(*fetch, check=False).stdout)
