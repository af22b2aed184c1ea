"""aioquic's configuration, and identities as TLS certificates."""

import datetime
import ssl

from aioquic.quic.configuration import QuicConfiguration
from aioquic.tls import CipherSuite
from cryptography import x509
from cryptography.exceptions import InternalError, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from tickwire_transports.pins import fingerprint_of
from tickwire_transports.quic.controller import ALGORITHM
from tickwire_transports.router import QUIC_ID_SIZE

ALPN = "tickwire/1"

_NO_IDLE_LIMIT = 1e8  # the packet layer decides when a peer has gone
_FIRST_WINDOW = 256 << 10  # stream data buffered out of order; it grows 16-fold in use


def configuration(packet_budget: int) -> QuicConfiguration:
    """A client's. It checks no chain: the caller must check the pin before it sends anything."""
    return QuicConfiguration(
        alpn_protocols=[ALPN],
        cipher_suites=[CipherSuite.AES_128_GCM_SHA256, CipherSuite.CHACHA20_POLY1305_SHA256],
        congestion_control_algorithm=ALGORITHM,
        connection_id_length=QUIC_ID_SIZE,
        idle_timeout=_NO_IDLE_LIMIT,
        max_data=_FIRST_WINDOW,
        max_stream_data=_FIRST_WINDOW,
        max_datagram_size=packet_budget,
        migrate_to_preferred_address=False,
        verify_mode=ssl.CERT_NONE,
    )


def server_configuration(packet_budget: int, identity: Ed25519PrivateKey) -> QuicConfiguration:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "tickwire")])
    result = configuration(packet_budget)
    result.is_client = False
    # Set directly, since `load_cert_chain` would need the key written to a file.
    result.private_key = identity
    result.certificate = x509.CertificateBuilder(
        issuer_name=name,
        subject_name=name,
        public_key=identity.public_key(),
        serial_number=1,
        not_valid_before=datetime.datetime(2020, 1, 1),
        not_valid_after=datetime.datetime(9999, 12, 31),
    ).sign(identity, None)
    return result


def fingerprint(certificates: list[x509.Certificate]) -> str:
    """That of the key which signed the handshake, or "" if it is not an identity."""
    try:
        key = certificates[0].public_key()
    except (IndexError, ValueError, UnsupportedAlgorithm, InternalError):
        return ""
    return fingerprint_of(key.public_bytes_raw()) if isinstance(key, Ed25519PublicKey) else ""
