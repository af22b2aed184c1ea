"""A ticket that a game has saved opens in every later release."""

from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tickwire._identity.tickets import game_tag, prove, proven_key, read_ticket

SAVED = (Path(__file__).parent / "ticket-v1.txt").read_text()

# The saved ticket holds the secret key of test 1 in RFC 8032, section 7.1.
PUBLIC = bytes.fromhex("d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a")


def test_a_version_1_ticket_names_its_game_and_proves_its_key():
    ticket = read_ticket(SAVED)
    assert ticket.game_tag == game_tag("K7QM-4XPD") != game_tag("K7QM-4XPE")
    assert ticket.text == SAVED.strip()
    proof = prove(ticket.key, b"this connection")
    ticket.key.public_key().verify(proof[32:], b"tickwire seat\0this connection")
    assert proven_key(proof, b"this connection") == PUBLIC
    assert proven_key(proof, b"another connection") == b""


@given(st.binary(max_size=100))
def test_other_bytes_prove_nothing(data):
    assert proven_key(PUBLIC + data, b"this connection") == b""
