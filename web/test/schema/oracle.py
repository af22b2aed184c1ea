"""What Python makes of things. Each line in is `[function, arguments]`, and gets a line out."""

import dataclasses
import json
import os
import random
import re
import sys
from pathlib import Path

os.environ["PYGAME_HIDE_SUPPORT_PROMPT"] = "1"

import msgspec
from every_field import ANY_WAY, GAME, Move, Unions
from random_values import Maker

import tickwire as tw
from releases import RELEASES
from tickwire._engine import versions
from tickwire._schema import outline, terms
from tickwire._schema.codec import Codec, Invalid
from tickwire._schema.dialect import Dialect
from tickwire._schema.schema import layout
from tickwire.cli.typescript import module, patterns

LIMIT = 1 << 25
CODECS = {
    "typed": Codec(layout(GAME), "server", LIMIT, check_sends=True),
    "plain": Codec(layout(None), "server", LIMIT),
}


def sent(codec, message):
    encoded = CODECS[codec].encode(message, -1, None, None)
    return {"kind": encoded.tag // 4, "data": encoded.data.hex()}


def samples(codec, seed, count):
    """Valid messages, as a server sends them."""
    maker = Maker(random.Random(seed), layout(GAME).hooks)
    if codec == "plain":
        return [sent(codec, [maker.plain(0)]) for _ in range(count)]
    kinds = [msgspec.inspect.type_info(cls) for cls in (*ANY_WAY, Move)]
    return [sent(codec, maker.make(kind)) for kind in kinds for _ in range(count)]


def receive(codec, messages):
    """For each: why a server refuses it, or its value, and the message that passes it on."""
    results = []
    for each in messages:
        try:
            message = CODECS[codec].decode(each["kind"] * 4, 0, bytes.fromhex(each["data"]), "any")
        except Invalid as error:
            results.append({"error": str(error)})
            continue
        declared = CODECS[codec].declared_type(each["kind"] * 4)
        data = (declared.encode if declared else msgspec.msgpack.encode)(message)
        results.append({"repr": repr(message), "value": canonical(message), "data": data.hex()})
    return results


def canonical(value):
    """A text that is equal for equal values, whatever the order of their sets."""
    if isinstance(value, Unions):  # beside an int, a whole float comes back as that
        value = msgspec.structs.replace(value, scalar=whole(value.scalar), small=whole(value.small))
    if isinstance(value, msgspec.Struct):
        parts = [canonical(getattr(value, name)) for name in value.__struct_fields__]
    elif dataclasses.is_dataclass(value):
        parts = [canonical(getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, dict | set | frozenset):
        parts = sorted(map(canonical, value.items() if isinstance(value, dict) else value))
    elif isinstance(value, list | tuple):
        parts = list(map(canonical, value))
    elif hasattr(value, "dtype") or value is msgspec.UNSET:
        parts = [repr(value)]
    else:
        parts = [layout(GAME).hooks.pack(value).hex()]
    return f"{type(value).__name__}({', '.join(parts)})"


def whole(value):
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 2**53
        else value
    )


def search(expressions, texts):
    return [
        {
            "source": patterns.translate(expression),
            "found": [bool(re.search(expression, text)) for text in texts],
        }
        for expression in expressions
    ]


def compress(method, data):
    return getattr(tw.Compress(), method)(bytes.fromhex(data)).hex()


def write_releases(folder):
    """Writes each one's module, and gives what a server of it sends on a mismatch."""
    welcomes = {}
    for name, schema in RELEASES.items():
        laid_out = layout(schema)
        if schema is not None:
            Path(folder, f"{name}.ts").write_text(module.generate(laid_out, "GAME"), "utf-8")
        welcomes[name] = {
            "fingerprint": laid_out.fingerprint,
            "outline": laid_out.outline.hex(),
            "terms": laid_out.packed_terms.hex(),
        }
    return welcomes


def negotiate(client, server, packed):
    """What a Python client would conclude. `packed` is the terms that the other client sent."""
    ours, theirs = layout(RELEASES[client]), layout(RELEASES[server])
    sides = versions.CLIENT_AND_SERVER
    if ours.packed_terms and theirs.packed_terms:
        assert terms.unpack(bytes.fromhex(packed)) == ours.terms
        refusal = versions.refusal_between(ours.terms, theirs.terms, sides)
    else:
        found = outline.differences(ours.outline, theirs.outline, *sides[:2])
        refusal = versions._refusal(ours.terms, *outline.title(theirs.outline), found, sides)
    if refusal is not None:
        return {"reason": refusal.reason.name, "detail": refusal.text, "version": refusal.version}
    dialect = Dialect(Codec(ours, "client", LIMIT), theirs.terms, theirs.packed_terms)
    return {
        "version": dialect.version,
        "channels": [[each.name, each.capacity] for each in dialect.inbound.layout.channels],
        "types": [each.name for each in dialect.inbound.declared],
    }


if __name__ == "__main__":
    for line in sys.stdin.buffer:
        name, arguments = json.loads(line)
        print(json.dumps(globals()[name](*arguments)), flush=True)
