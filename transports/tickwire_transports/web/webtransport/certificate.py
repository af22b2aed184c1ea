"""The TLS certificate that a server and a page both derive from the server's fingerprint.

A browser accepts a certificate without an authority only if the page names its hash, and only if it
is valid for under two weeks. An invite must last longer, so both ends build each week's certificate
from what the invite says. Anyone can do that: this TLS proves nothing, and Noise inside it does.

web/src/tunnels/certificate.ts must make the same bytes.
"""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from tickwire_transports.keys import derive

WEEK = 7 * 86400

_MARGIN = 3 * 86400  # for clocks that differ
_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551
_NAME = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "tickwire")])


def week_of(unix_time: float) -> int:
    return int(unix_time // WEEK)


def private_key(fingerprint: str) -> ec.EllipticCurvePrivateKey:
    seed = int.from_bytes(derive(fingerprint.encode(), b"webtransport key"))
    return ec.derive_private_key(seed % (_P256_ORDER - 1) + 1, ec.SECP256R1())


def certificate(fingerprint: str, week: int) -> x509.Certificate:
    key = private_key(fingerprint)
    # Firefox refuses a second certificate with the same issuer and serial number.
    serial = b"\x01" + derive(fingerprint.encode(), b"webtransport serial %d" % week)[:15]
    builder = x509.CertificateBuilder(
        issuer_name=_NAME,
        subject_name=_NAME,
        public_key=key.public_key(),
        serial_number=int.from_bytes(serial),
        not_valid_before=_date(week * WEEK - _MARGIN),
        not_valid_after=_date((week + 1) * WEEK + _MARGIN),
    )
    # Chromium refuses a certificate with no extension.
    builder = builder.add_extension(x509.BasicConstraints(False, None), critical=False)
    return builder.sign(key, hashes.SHA256(), ecdsa_deterministic=True)


def _date(unix_time: int) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(unix_time, datetime.UTC)
