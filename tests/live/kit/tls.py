"""A Nomad agent behind mutual TLS and ACLs."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

from harness.api import Api
from harness.cluster import Cluster
from harness.host import Host
from kit.agents import NOMAD_SERVER, bootstrap_acls, nomad_client

TLS = "/etc/nomad.d/tls"
CA, CERT, KEY = (
    f"{TLS}/{name}.pem"
    for name in ("nomad-agent-ca", "global-server-nomad", "global-server-nomad-key")
)
CLI_CERT, CLI_KEY = f"{TLS}/global-cli-nomad.pem", f"{TLS}/global-cli-nomad-key.pem"
SERVER_NAME = "server.global.nomad"
SECURITY = f"""
    acl {{
      enabled = true
    }}

    tls {{
      http      = true
      rpc       = true
      ca_file   = "{CA}"
      cert_file = "{CERT}"
      key_file  = "{KEY}"

      verify_server_hostname = true
      verify_https_client    = true
    }}
"""


def nomad_tls(host: Host, arguments: str) -> None:
    host.run("sh", "-c", f"mkdir -p {TLS} && cd {TLS} && nomad tls {arguments}")


def start_with_new_certificate(host: Host) -> None:
    host.run("rm", "-f", CERT, KEY)
    nomad_tls(host, "cert create -server -days 365")
    host.start_nomad()


def new_certificate(host: Host) -> dict[str, str]:
    """Issues a server certificate beside the one in use, and returns the blanks of a fix."""
    create = f"nomad tls cert create -server -ca {CA} -key {TLS}/nomad-agent-ca-key.pem"
    host.run("sh", "-c", f"mkdir {TLS}/new && cd {TLS}/new && {create}")
    files = {"<CERT_FILE>": CERT, "<KEY_FILE>": KEY}
    return {blank: file.replace(TLS, f"{TLS}/new") for blank, file in files.items()}


def sign_again(host: Host, certificate: str, ca_key: str, hours_left: int) -> None:
    """Makes a certificate one that was issued for a year, and has this much of the year left."""
    old = x509.load_pem_x509_certificate(host.path(certificate).read_bytes())
    key = serialization.load_pem_private_key(host.path(ca_key).read_bytes(), None)
    assert isinstance(key, EllipticCurvePrivateKey)
    ends = datetime.now(UTC) + timedelta(hours=hours_left)
    begins = ends - timedelta(days=365)
    fields = (old.issuer, old.subject, old.public_key(), old.serial_number, begins, ends)
    signed = x509.CertificateBuilder(*fields, list(old.extensions)).sign(key, hashes.SHA256())
    host.path(certificate).write_bytes(signed.public_bytes(serialization.Encoding.PEM))


def operator_context(host: Host) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=host.path(CA))
    context.load_cert_chain(host.path(CLI_CERT), host.path(CLI_KEY))
    context.check_hostname = False
    return context


def tls_secrets(host: Host) -> list[str]:
    key_lines = [host.path(key).read_text().splitlines()[1] for key in (KEY, CLI_KEY)]
    return [host.nomad.token, *key_lines]


def secured_host(cluster: Cluster) -> Host:
    """Starts a server and client that answers only when every NOMAD_* variable in `env` is set."""
    host = cluster.host("node-1")
    nomad_tls(host, "ca create")
    nomad_tls(host, "cert create -cli")
    host.write("/etc/nomad.d/nomad.hcl", NOMAD_SERVER + nomad_client(host))
    host.write("/etc/nomad.d/site.hcl", f'bind_addr = "{host.ip}"\n')
    host.write("/etc/nomad.d/security.hcl", SECURITY)
    start_with_new_certificate(host)

    host.nomad = Api(f"https://{host.ip}:4646", operator_context(host))
    bootstrap_acls(host)
    host.wait_nodes(1)

    needed = {
        "NOMAD_ADDR": host.nomad.url,
        "NOMAD_CACERT": CA,
        "NOMAD_CLIENT_CERT": CLI_CERT,
        "NOMAD_CLIENT_KEY": CLI_KEY,
        "NOMAD_TLS_SERVER_NAME": SERVER_NAME,
        "NOMAD_TOKEN": host.nomad.token,
    }
    host.env |= needed
    for name in needed:
        without = host.run("env", "-u", name, "nomad", "node", "status", check=False)
        assert without.returncode, f"the API answers without {name}"
    return host
