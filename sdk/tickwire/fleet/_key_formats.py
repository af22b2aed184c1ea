"""Ed25519 keys as other languages write them: JWK (RFC 8037) and PEM (RFC 8410).

No error quotes what it was given, which may be a secret.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import jwt
from cryptography.exceptions import InternalError, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from jwt.algorithms import OKPAlgorithm

from tickwire._errors import ConfigError

ALGORITHM = "EdDSA"

KeyData: TypeAlias = str | bytes | Mapping[str, Any]

_PEM = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----([^-]*)-----END \1-----")
_NOT_ED25519 = "A key is not an Ed25519 key. Connect tokens take no other kind."


class Named(NamedTuple):
    id: str
    key: Ed25519PrivateKey | Ed25519PublicKey


def thumbprint(key: Ed25519PublicKey) -> str:
    """The key's name under RFC 7638."""
    members = {"crv": "Ed25519", "kty": "OKP", "x": _base64url(key.public_bytes_raw())}
    return _base64url(hashlib.sha256(json.dumps(members, separators=(",", ":")).encode()).digest())


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _named(key: object, name: object = None) -> Named:
    if not isinstance(key, Ed25519PrivateKey | Ed25519PublicKey):
        raise ConfigError(_NOT_ED25519)
    public = key.public_key() if isinstance(key, Ed25519PrivateKey) else key
    return Named(name if isinstance(name, str) else thumbprint(public), key)


def write_jwk(key: Ed25519PrivateKey | Ed25519PublicKey) -> str:
    members = json.loads(OKPAlgorithm.to_jwk(key))
    return json.dumps({**members, "kid": _named(key).id, "alg": ALGORITHM, "use": "sig"})


def write_pem(key: Ed25519PrivateKey | Ed25519PublicKey) -> str:
    pem = serialization.Encoding.PEM
    if isinstance(key, Ed25519PublicKey):
        return key.public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo).decode()
    plain = serialization.NoEncryption()
    return key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain).decode()


def read_keys(data: object) -> Iterator[Named]:
    """Each key in PEM text, a JWK, a JWK Set or a list of those. Raises `ConfigError`."""
    if isinstance(data, bytes):
        data = data.decode(json.detect_encoding(data), "replace")
    if isinstance(data, str):
        yield from _read_text(data.strip().lstrip("\ufeff"))
    elif isinstance(data, Mapping) and isinstance(data.get("keys"), list):
        # A set may also hold keys for other purposes, which RFC 7517 says to pass over.
        yield from map(_read_jwk, filter(_is_ed25519, data["keys"]))
    elif isinstance(data, Mapping):
        yield _read_jwk(data)
    elif isinstance(data, Iterable) and not isinstance(data, bytearray | memoryview):
        for item in data:
            yield from read_keys(item)
    else:
        raise ConfigError(
            f"A key must be given as a JWK or as PEM, not as a {type(data).__name__}. Pass a "
            "file's content, or what TokenKey.export_public() returns."
        )


def _read_text(text: str) -> Iterator[Named]:
    if not text:
        raise ConfigError("A key is empty. Check the file or the variable that it came from.")
    if text.startswith(("{", "[")):
        try:
            parsed = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"A JWK is not valid JSON: {error}.") from None
        yield from read_keys(parsed)
        return
    blocks = _PEM.findall(text)
    if len(blocks) != text.count("-----BEGIN"):
        raise ConfigError("A PEM key is cut short or damaged. Copy it again, whole.")
    if not blocks:
        raise ConfigError(
            "A key is neither a JWK nor PEM. Pass a file's content rather than its path; for a "
            "tickwire key file, use TokenKey.load(path)."
        )
    for label, body in blocks:
        yield _read_pem(label, body)


def _read_pem(label: str, body: str) -> Named:
    if label not in ("PUBLIC KEY", "PRIVATE KEY"):
        raise ConfigError(f"A PEM block must be a PUBLIC KEY or a PRIVATE KEY, not {label[:40]}.")
    try:
        # Environment variables often carry line breaks as a backslash and a letter.
        der = base64.b64decode(re.sub(r"\s|\\[rn]", "", body), validate=True)
        key: object = (
            serialization.load_der_public_key(der)
            if label == "PUBLIC KEY"
            else serialization.load_der_private_key(der, None)
        )
    except UnsupportedAlgorithm:
        raise ConfigError(_NOT_ED25519) from None
    except (ValueError, TypeError, InternalError):  # the last: a key of the wrong length
        raise ConfigError("A PEM key is damaged. Copy it again, whole.") from None
    return _named(key)


def _is_ed25519(jwk: object) -> bool:
    return isinstance(jwk, Mapping) and (jwk.get("kty"), jwk.get("crv")) == ("OKP", "Ed25519")


def _read_jwk(jwk: Mapping[str, Any]) -> Named:
    if not _is_ed25519(jwk):
        raise ConfigError(f'{_NOT_ED25519} Its JWK needs "kty": "OKP" and "crv": "Ed25519".')
    try:
        key = OKPAlgorithm.from_jwk(dict(jwk))
    except (jwt.InvalidKeyError, ValueError, TypeError):
        raise ConfigError('A JWK is damaged: its "x" or "d" is not a key.') from None
    return _named(key, jwk.get("kid"))
