import json
import sys
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

import tickwire as tw
from tickwire.fleet import TokenChecker, TokenKey

pytestmark = pytest.mark.once

# The example key of RFC 8037, appendix A, and its thumbprint. The version 1 file holds it too.
PUBLIC = {"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}
PRIVATE = PUBLIC | {"d": "nWGxne_9WmC6hEr0kuwsxERJxWl7MmkZcDusAxyuf2A"}
THUMBPRINT = "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"
VERSION_1 = Path(__file__).with_name("token-key-v1.txt")

KEY = TokenKey.parse(PRIVATE)
PEM = KEY.export_public("pem")
SERVER = tw.Identity.generate().fingerprint
P256 = (
    ec.generate_private_key(ec.SECP256R1())
    .public_key()
    .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
)


def test_a_version_1_file_stays_readable():
    assert TokenKey.load(VERSION_1).id == THUMBPRINT


def test_a_saved_key_is_private_and_is_never_overwritten(tmp_path):
    path = tmp_path / "keys" / "matchmaker.key"
    KEY.save(path)
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(tw.ConfigError, match="already holds another key"):
        TokenKey.generate().save(path)
    assert path.read_text() == VERSION_1.read_text()


def test_an_identity_and_a_token_key_are_not_taken_for_each_other(tmp_path):
    tw.Identity.generate().save(tmp_path / "server.key")
    with pytest.raises(tw.ConfigError, match="identity file instead"):
        TokenKey.load(tmp_path / "server.key")
    with pytest.raises(tw.ConfigError, match="token key file instead"):
        tw.Identity.load(VERSION_1)


def test_exports_are_the_standard_forms():
    extras = {"kid": THUMBPRINT, "alg": "EdDSA", "use": "sig"}
    assert json.loads(KEY.export_public()) == PUBLIC | extras
    assert json.loads(KEY.export_private()) == PRIVATE | extras
    assert TokenKey.parse(KEY.export_private("pem")).id == THUMBPRINT
    assert repr(KEY) == f"<TokenKey {THUMBPRINT}>"
    with pytest.raises(tw.ConfigError, match="'jwk' or 'pem'"):
        KEY.export_public("der")


FORMS = {
    "dict": PUBLIC,
    "renamed": PUBLIC | {"kid": "spring"},
    "mixed set": json.dumps({"keys": [{"kty": "RSA", "n": "AQAB", "e": "AQAB"}, PUBLIC]}),
    "json list": json.dumps([PUBLIC]),
    "two blocks": TokenKey.generate().export_public("pem") + "# the new one\n" + PEM,
    "crlf": PEM.replace("\n", "\r\n"),
    "one line": PEM.replace("\n", "\\n"),
    "bom": "\ufeff" + json.dumps(PUBLIC),
    "utf-16 jwk": json.dumps(PUBLIC).encode("utf-16"),
    "utf-16 pem": PEM.encode("utf-16"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_public_key_is_read_however_it_comes(form):
    tokens = TokenChecker(SERVER, FORMS[form])
    assert tokens(tw.Attempt(KEY.issue(SERVER, "p"), ("127.0.0.1", 1)))["sub"] == "p"


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        (PRIVATE, "private"),
        (KEY.export_private("pem"), "private"),
        (KEY, "export_public"),
        (VERSION_1, "file's content"),
        ("keys.json", "rather than its path"),
        (VERSION_1.read_text(), "TokenKey.load"),
        (b"\r\n", "is empty"),
        ([], "no Ed25519 public key"),
        ({"keys": [{"kty": "RSA"}]}, "no Ed25519 public key"),
        (P256, "not an Ed25519 key"),
        (PUBLIC | {"crv": "X25519"}, "not an Ed25519 key"),
        (PUBLIC | {"x": "AAAA"}, "damaged"),
        (PUBLIC | {"x": 5}, "damaged"),
        (json.dumps(PRIVATE)[:-1], "not valid JSON"),
        (PEM + PEM[:50], "cut short"),
        (PEM.replace("MCow", ""), "damaged"),
        (PEM.replace("PUBLIC KEY", "CERTIFICATE"), "not CERTIFICATE"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_wrong_key_is_explained_and_not_quoted(keys, complaint):
    with pytest.raises(tw.ConfigError, match=complaint) as caught:
        TokenChecker(SERVER, keys)
    assert PRIVATE["d"][:8] not in str(caught.value)


def test_a_token_key_needs_exactly_one_private_key():
    with pytest.raises(tw.ConfigError, match="0 private and 1 public"):
        TokenKey.parse(PUBLIC)
    with pytest.raises(tw.ConfigError, match="2 private"):
        TokenKey.parse({"keys": [PRIVATE, PRIVATE]})
    with pytest.raises(tw.ConfigError, match="generate"):
        TokenKey()


def test_a_pem_key_of_the_wrong_length_for_its_kind_is_explained():
    body = "MC4CAQAwBQYDK2VvBCIEI" + "A" * 43  # it says X448, and holds 32 bytes
    with pytest.raises(tw.ConfigError, match="damaged"):
        TokenKey.parse(f"-----BEGIN PRIVATE KEY-----\n{body}\n-----END PRIVATE KEY-----\n")
