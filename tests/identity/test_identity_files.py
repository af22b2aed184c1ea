import base64
import errno
import hashlib
import os
import stat
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

import tickwire as tw
from tickwire._identity.identity import resolve_identity, signing_key
from tickwire._identity.keyfile import write_key

FIXTURE = Path(__file__).with_name("identity-v1.txt")
TEXT = FIXTURE.read_text()
FINGERPRINT = "a3r73d62fg5wbk2zkv66mhw3blwnwiyrgs7dbz23ivpy4g3zf6uq"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "server.key"


def test_a_version_1_file_opens():
    assert tw.Identity.load(FIXTURE).fingerprint == FINGERPRINT


def test_the_fingerprint_is_the_hash_of_the_public_key_info():
    identity = tw.Identity.generate()
    key = signing_key(identity).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))
    assert base64.b32decode(identity.fingerprint.upper() + "====") == digest.digest()


def test_repr_shows_only_the_fingerprint():
    assert repr(tw.Identity.load(FIXTURE)) == f"Identity(fingerprint='{FINGERPRINT}')"


def test_a_path_is_made_on_first_use_and_kept(tmp_path):
    path = tmp_path / "new" / "server.key"
    identity = resolve_identity(path)
    assert identity == resolve_identity(str(path)) == tw.Identity.load(path)
    assert resolve_identity(identity) is identity
    assert resolve_identity(None) != resolve_identity(None)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no permission bits")
@pytest.mark.parametrize("exists", [False, True])
def test_a_saved_file_is_owner_only(path, exists):
    if exists:
        path.touch(0o644)
    identity = tw.Identity.generate()
    identity.save(path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert tw.Identity.load(path) == identity


def test_saving_never_loses_another_key(path):
    identity = resolve_identity(path)
    identity.save(path)
    with pytest.raises(tw.ConfigError, match="another key"):
        tw.Identity.generate().save(path)
    assert tw.Identity.load(path) == identity


@pytest.mark.parametrize("hard_links", [True, False])
def test_servers_that_start_together_share_one_identity(path, monkeypatch, hard_links):
    barrier, fsync = threading.Barrier(4), os.fsync

    def finish_writing_together(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            barrier.wait(10)
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", finish_writing_together)
    if not hard_links:
        monkeypatch.setattr(os, "link", refuse)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(resolve_identity, [path] * 4)) == {tw.Identity.load(path)}
    assert list(path.parent.iterdir()) == [path]


def refuse(*_):
    raise OSError(errno.EPERM, "not permitted")


def test_a_first_start_that_fails_without_hard_links_leaves_no_empty_file(path, monkeypatch):
    """Windows refuses to replace a file that another first start is reading."""
    with monkeypatch.context() as patch:
        for call in ("link", "rename", "replace"):
            patch.setattr(os, call, refuse)
        with pytest.raises(tw.ConfigError, match="not permitted"):
            resolve_identity(path)
    assert list(path.parent.iterdir()) == []
    assert resolve_identity(path) == tw.Identity.load(path)


def test_a_full_disk_leaves_nothing_behind(path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(tw.ConfigError, match=r"server\.key.*No space"):
        resolve_identity(path)
    assert list(path.parent.iterdir()) == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_a_file_opens_however_an_editor_saved_it(path, encoding):
    for text in (
        *(TEXT.replace("\n", ending) for ending in ("\r\n", "\r", " \t\n\n  ")),
        *(TEXT.replace(" ", space) for space in ("\t", "\xa0", "  ")),
        *(TEXT.strip(), TEXT.upper(), "\n# the café's server\n" + TEXT),
    ):
        path.write_bytes(text.encode(encoding))
        assert tw.Identity.load(path).fingerprint == FINGERPRINT


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TEXT.replace("9d61", "9d62"), "checksum"),
        (TEXT[:-30], "cut short"),
        (TEXT.replace("v1", "v2"), "version 2.*Upgrade"),
        (TEXT.replace("identity", "token key"), "token key file instead"),
        ("9d61b19d, a password", "some other file"),
        ("\0" * 200, "damaged"),
        ("\n", "empty"),
    ],
    ids=["altered", "cut", "newer", "kind", "foreign", "zeroed", "blank"],
)
def test_a_bad_file_is_explained_and_never_overwritten(path, text, cause):
    path.write_text(text)
    for use in (tw.Identity.load, resolve_identity, tw.Identity.generate().save):
        with pytest.raises(tw.ConfigError, match=rf"server\.key.*{cause}") as caught:
            use(path)
        assert "b19d" not in str(caught.value)
        assert path.read_text() == text


def test_a_key_of_another_kind_cannot_be_relabelled(path):
    write_key(path, "token key", bytes(32))
    path.write_text(path.read_text().replace("token key", "identity"))
    with pytest.raises(tw.ConfigError, match="checksum"):
        tw.Identity.load(path)


def test_a_wrong_path_is_explained(path):
    with pytest.raises(tw.ConfigError, match=r"Cannot read.*server\.key"):
        tw.Identity.load(path)
    for wrong, cause in [
        (path.parent, "folder"),
        (f"{path}{os.sep}", "folder"),
        (TEXT, "not by its content"),
        ("", "a path"),
        (b"9d61b19d", "a path"),
    ]:
        with pytest.raises(tw.ConfigError, match=cause) as caught:
            resolve_identity(wrong)
        assert "b19d" not in str(caught.value)
    assert not path.exists()
