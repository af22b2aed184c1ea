"""Key files that a release wrote open today, and schemas keep their fingerprints."""

import pytest
import release_stored as stored

pytestmark = pytest.mark.system


def test_an_identity_file_opens_with_the_same_key(old, new, tmp_path):
    path = tmp_path / "server.key"
    assert old.call(stored.save_identity, path) == new.call(stored.load_identity, path)


def test_a_server_that_is_upgraded_keeps_its_invite(match, old, new, transport, tmp_path):
    path = tmp_path / "server.key"
    released = match.open(old, "listen", "127.0.0.1:0", identity=path)
    written = path.read_bytes()
    upgraded = match.open(new, "listen", "127.0.0.1:0", identity=path)
    invite = released.invite(*upgraded.address())
    assert upgraded.invite() == invite
    match.next(match.open(old, "connect", invite, transport=transport), "Connected")
    assert path.read_bytes() == written


def test_a_token_key_file_opens_with_the_same_key(old, new, tmp_path):
    path = tmp_path / "token.key"
    old.call(stored.save_token_key, path)
    assert new.call(stored.load_token_key, path) == old.call(stored.load_token_key, path)


def test_one_versions_token_passes_the_others_check(old, sides, tmp_path):
    server, matchmaker = sides
    path = tmp_path / "token.key"
    old.call(stored.save_token_key, path)
    fingerprint = server.call(stored.save_identity, tmp_path / "server.key")
    public_key, token = matchmaker.call(stored.issue_token, path, fingerprint)
    claims = server.call(stored.check_token, public_key, token, fingerprint)
    assert (claims["sub"], claims["team"]) == ("ann", "red")


def test_schemas_keep_their_fingerprints(old, new):
    released = old.call(stored.fingerprints)
    assert len(set(released.values())) == len(released)
    assert new.call(stored.fingerprints) == released
