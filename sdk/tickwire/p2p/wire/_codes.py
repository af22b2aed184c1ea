"""Join codes: 40 random bits, written so that they survive being read aloud, typed or pasted."""

import random
import re
import unicodedata

from tickwire._checks import refusal, shown
from tickwire._errors import ConfigError

_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # Crockford's base 32
_LENGTH = 8
_LONGEST_TEXT = 256
_CYRILLIC = "\u0410\u0412\u0421\u0415\u041d\u041a\u041c\u041e\u0420\u0422\u0425\u0423\u0406"
_GREEK = "\u0391\u0392\u0395\u0396\u0397\u0399\u039a\u039c\u039d\u039f\u03a1\u03a4\u03a5\u03a7"
_LOOK_ALIKES = str.maketrans(
    "OIL|U" + _CYRILLIC + _GREEK, "0111V" + "ABCEHKM0PTXY1" + "ABEZH1KMN0PTYX"
)


def new_code(seed: int | None) -> str:
    """A random code. Only a simulated network gives a `seed`."""
    chance = random.SystemRandom() if seed is None else random.Random(seed)
    return _grouped("".join(chance.choice(_ALPHABET) for _ in range(_LENGTH)))


def read_code(text: object) -> str:
    """The usual form of a code, whatever its case, spacing, punctuation and look-alikes.

    Raises:
        ConfigError: It cannot be a code.
    """
    if not isinstance(text, str) or len(text) > _LONGEST_TEXT:
        raise refusal("The code", "a str such as 'K7QM-4XPD'", text)
    plain = unicodedata.normalize("NFKC", text)
    if "://" in plain:
        raise ConfigError(
            f"{shown(text)} is an invite, not a code. Pass a server's to connect(), and a "
            "rendezvous's as rendezvous=."
        )
    folded = plain.upper().translate(_LOOK_ALIKES)
    kept = "".join(char for char in folded if char.isalnum())
    for char in kept:
        if char not in _ALPHABET:
            raise ConfigError(f"The code {shown(text)} holds {shown(char)}, which no code has.")
    if len(kept) != _LENGTH:
        raise ConfigError(
            f"The code {shown(text)} has {len(kept)} letters and digits instead of {_LENGTH}. "
            "A code looks like 'K7QM-4XPD'."
        )
    return _grouped(kept)


def is_address(target: object) -> bool:
    """Whether what was given to `connect` is meant as an invite or an address, and not a code."""
    if not isinstance(target, str):
        return True
    return re.search(r"://|:[0-9]+(?![\w-])", unicodedata.normalize("NFKC", target)) is not None


def _grouped(characters: str) -> str:
    return f"{characters[:4]}-{characters[4:]}"
