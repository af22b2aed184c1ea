"""Codes as players type and paste them."""

import re

import pytest

import tickwire as tw
from tickwire.p2p.wire._codes import new_code, read_code

PASTES = [
    str.lower,
    lambda code: f"  {code}\r\n",
    lambda code: f'"{code}".',
    lambda code: f"\u201c{code}\u201d",
    lambda code: code.replace("-", ""),
    lambda code: code.replace("-", " \u2013 "),
    lambda code: " ".join(code),
    lambda code: f"\ufeff{code}\u200b",
    lambda code: "".join(chr(ord(char) + 0xFEE0) for char in code),  # a Japanese keyboard's
]


def test_a_pasted_code_joins_like_the_clean_one(party):
    host = party.found()
    assert re.fullmatch("[0-9A-Z]{4}-[0-9A-Z]{4}", host.code)
    invite = f" '{party.net.rendezvous().upper()}'\n"
    assert party.enter(f' "{host.code.lower()}"\n', rendezvous=invite).code == host.code


@pytest.mark.parametrize("paste", PASTES)
def test_wrapping_case_and_spacing_do_not_matter(paste):
    for seed in range(20):
        assert read_code(paste(new_code(seed))) == new_code(seed)


def test_look_alikes_do_not_matter():
    assert read_code("oOiI-lLuU") == "0011-11VV"
    assert read_code("\u041a7Q\u041c-4\u0425\u0420D") == "K7QM-4XPD"  # Cyrillic


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("K7QM-4XP", "7 letters and digits"),
        ("code: K7QM-4XPD", "12 letters and digits"),
        ("", "0 letters"),
        ("K7QM-4XP\u00e9", "no code has"),
        ("tickwire://10.0.0.9:7700#abc", "an invite, not a code"),
        (12345678, "must be a str"),
    ],
)
def test_what_cannot_be_a_code_is_explained(party, text, cause):
    with pytest.raises(tw.ConfigError, match=cause):
        party.enter(text)


def test_real_codes_use_the_whole_alphabet():
    codes = {new_code(None) for _ in range(200)}
    assert len(codes) == 200
    assert len(set("".join(codes)) - {"-"}) == 32
