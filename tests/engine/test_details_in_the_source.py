"""Reads every `detail` out of the source, so that a new one is checked before a test drives it."""

import ast
import re
from pathlib import Path

import pytest

from support import check_sentence
from tickwire_transports import SENTENCES

ROOT = Path(__file__).parents[2]

# The calls that take a text for the player, and which argument it is.
TAKERS = {
    "CloseReason": (1, "text"),
    "ConnectError": (1, "detail"),
    "DialError": (1, "advice"),
    "Reject": (0, "detail"),
    "RequestError": (0, "detail"),
    "TunnelFailure": (0, "advice"),
    "self.fail": (1, "detail"),
    "finish": (1, "error"),
    "with_cause": (0, "sentence"),
}
# A game's text, the other end's, or one that is checked where it is made.
PASSED_ON = re.compile(
    r"(.*\.)?(detail|text|advice|error|_goodbye_text)|None|(printable|with_cause)\(.*|SENTENCES\[.*"
)
IN_TYPESCRIPT = re.compile(
    r"(?:\bdetail:(?! string)|const detail =|\bsentence =(?! `)|onClose\(|RequestError\(|"
    r"sendRefusal\()([^;]*);"
)
A_STRING = re.compile(r'"([^"\n]*)"|`([^`\n]*)`')


def texts_of(node, module):
    """Each text that the expression can have, with X for what is filled in."""
    match node:
        case ast.Constant(str(text)):
            return [text] if text else []
        case ast.JoinedStr(parts):
            return ["".join(p.value if isinstance(p, ast.Constant) else "X" for p in parts)]
        case ast.IfExp(_, one, other) | ast.BoolOp(_, [one, other]):
            return texts_of(one, module) + texts_of(other, module)
        case ast.Name(name) if values := values_of(name, node.lineno, module):
            return [text for value in values for text in texts_of(value, module)]
    code = ast.unparse(node)
    assert PASSED_ON.fullmatch(code), f"line {node.lineno}: this test cannot read the text {code}"
    return []


def values_of(name, line, module):
    """What the name is set to, at the top of the module or in the function around `line`."""
    values, nodes = [], list(module.body)
    for each in ast.walk(module):
        if isinstance(each, ast.FunctionDef) and each.lineno <= line <= each.end_lineno:
            nodes += ast.walk(each)
    for node in nodes:
        match node:
            case ast.Assign([ast.Name(target)], value) | ast.AnnAssign(ast.Name(target), _, value):
                values += [value] if target == name and value else []
    return values


def details_in_python(source):
    module = ast.parse(source)
    for node in ast.walk(module):
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if taker := TAKERS.get(name) or TAKERS.get(name.rpartition(".")[2]):
            place, keyword = taker
            named = [each.value for each in node.keywords if each.arg == keyword]
            for argument in node.args[place : place + 1] + named:
                yield from texts_of(argument, module)


def details_in_typescript(source):
    source = joined(source)
    for code in IN_TYPESCRIPT.findall(source):
        for name in re.findall(r"\b[A-Z_]{4,}\b", code):
            code += "".join(re.findall(rf'const {name} =(?: withCause\()?\s*(".*")[;,]', source))
        texts = (re.sub(r"\$\{.*?\}", "X", "".join(each)) for each in A_STRING.findall(code))
        yield from (text for text in texts if " " in text)


def joined(typescript):
    return re.sub(r'" \+\s*"', "", typescript)


def check(text):
    check_sentence(re.sub(r" X$", "", text))  # advice that follows is checked where it is made


@pytest.fixture(scope="module")
def in_python():
    files = [*ROOT.glob("sdk/tickwire/**/*.py"), *ROOT.glob("transports/*/**/*.py")]
    sources = [each.read_text("utf-8") for each in files if each.parent.name != "cli"]
    takes_text = re.compile(rf"\b({'|'.join(TAKERS)})\(")
    found = {
        text for each in sources if takes_text.search(each) for text in details_in_python(each)
    }
    return found | set(SENTENCES.values())


def test_every_detail_in_python_is_for_the_player(in_python):
    assert len(in_python) > 60
    for text in in_python:
        check(text)


def test_typescript_has_the_same_words(in_python):
    table = joined((ROOT / "web/src/reasons.ts").read_text("utf-8"))
    sentences = dict(re.findall(r'^  ([A-Z_]+):\s*"(.*)",$', table, re.MULTILINE))
    assert sentences == {reason.name: text for reason, text in SENTENCES.items()}
    sources = [each.read_text("utf-8") for each in ROOT.glob("web/src/**/*.ts")]
    found = {text for each in sources for text in details_in_typescript(each)}
    assert len(found) > 12
    for text in found:
        check(text)
    of_schemas = {text for text in found if "must update" in text}  # Python fills in who must
    only_in_browsers = {text for text in found if "This page" in text or "date may be" in text}
    assert found - of_schemas - only_in_browsers <= in_python


@pytest.mark.parametrize(
    "source",
    [
        'CloseReason(Reason.FULL, "The server is at max_peers.")',
        'TEXT = f"The rendezvous has {n} games."\nCloseReason(Reason.FULL, text=TEXT if n else "")',
        'Reject(with_cause("The handshake has failed.", cause))',
        "CloseReason(Reason.FULL, explain(error))",
    ],
)
def test_a_new_detail_for_developers_would_be_caught(source):
    with pytest.raises(AssertionError):
        list(map(check, details_in_python(source)))
