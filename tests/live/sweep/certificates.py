"""One certificate authority for each product, and a certificate from it for each host."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from harness.host import Host

FOLDER = "/etc/tls"


class Authority:
    def __init__(self, product: str) -> None:
        self.product = product
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"{product} CA")
        self.pem = self._sign(self._name, self._key, x509.BasicConstraints(True, None))

    def trust_on(self, host: Host) -> None:
        host.write(f"{FOLDER}/{self.product}-ca.pem", self.pem)

    def issue(self, host: Host, name: str) -> None:
        key = ec.generate_private_key(ec.SECP256R1())
        names: Sequence[x509.GeneralName] = [
            *(x509.DNSName(it) for it in (name, "localhost")),
            *(x509.IPAddress(ip_address(it)) for it in (host.ip, "127.0.0.1")),
        ]
        certificate = self._sign(_name(name), key, x509.SubjectAlternativeName(names))
        private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        host.write(f"{FOLDER}/{self.product}.pem", certificate)
        host.write(f"{FOLDER}/{self.product}-key.pem", private.decode())

    def _sign(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, extension: x509.ExtensionType
    ) -> str:
        now, serial = datetime.now(UTC), x509.random_serial_number()
        validity = now - timedelta(days=1), now + timedelta(days=365)
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), serial, *validity)
        signed = builder.add_extension(extension, False).sign(self._key, hashes.SHA256())
        return str(signed.public_bytes(Encoding.PEM).decode())


def _name(common: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, common)])
