"""The public keys with which Nomad signs identities, in the forms that an auth method takes."""

import base64
import json

from harness.api import wait
from harness.host import TOOLS, Host

JWKS = "/.well-known/jwks.json"
FOLDER, PORT = "/etc/keys", "8443"
SERVER = f"{TOOLS}/standins/https_files.py"
# The DER of an RSA public key of 2048 bits, before and after its modulus.
BEFORE = bytes.fromhex("30820122300d06092a864886f70d01010105000382010f003082010a0282010100")
AFTER = bytes.fromhex("0203010001")


def as_pem(server: Host) -> list[str]:
    """Every key that the server publishes now."""
    keys = wait("Nomad has keys", lambda: server.nomad.get(JWKS)["keys"])
    return [_pem(base64.urlsafe_b64decode(key["n"] + "==")) for key in keys]


def _pem(modulus: bytes) -> str:
    body = base64.encodebytes(BEFORE + modulus + AFTER).decode()
    return f"-----BEGIN PUBLIC KEY-----\n{body}-----END PUBLIC KEY-----\n"


def rotate(server: Host) -> None:
    """Makes Nomad sign with a new key, as it does by itself every 30 days."""
    before = len(as_pem(server))
    server.run("nomad", "operator", "root", "keyring", "rotate", "-now")
    wait("the new key is published", lambda: len(as_pem(server)) > before)


def serve_over_https(server: Host) -> tuple[str, str]:
    """Serves a copy of the keys with a certificate from a new CA. Returns the URL and the CA."""
    server.run("rm", "-rf", FOLDER)
    server.write(f"{FOLDER}/jwks.json", json.dumps(server.nomad.get(JWKS)))
    certificate = f"nomad tls cert create -server -additional-ipaddress {server.ip}"
    server.run("sh", "-c", f"cd {FOLDER} && nomad tls ca create && {certificate}")
    ca, pair = f"{FOLDER}/nomad-agent-ca.pem", f"{FOLDER}/global-server-nomad"
    server.start("keys", "python3", SERVER, FOLDER, PORT, f"{pair}.pem", f"{pair}-key.pem")
    url = f"https://{server.ip}:{PORT}/jwks.json"
    fetch = ["curl", "-sfm3", "--cacert", ca, url]
    wait("the keys are served", lambda: not server.run(*fetch, check=False).returncode)
    return url, server.path(ca).read_text()
