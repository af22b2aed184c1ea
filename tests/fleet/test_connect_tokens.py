import base64
import json
import re
import shutil
import subprocess
import time
from pathlib import Path

import jwt
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tickwire as tw
from tickwire import aio
from tickwire.fleet import TokenChecker, TokenKey, TokenRefusal

pytestmark = pytest.mark.once

KEY = TokenKey.generate()
IDENTITY = tw.Identity.generate()
HERE = IDENTITY.fingerprint
ELSEWHERE = tw.Identity.generate().fingerprint
START = 1_800_000_000.5


@pytest.fixture
def clock(monkeypatch):
    """The wall clock, which stands still until `clock.now` is set."""

    class Clock:
        now = START

    monkeypatch.setattr(time, "time", lambda: Clock.now)
    return Clock


def checker(keys=None, **options):
    return TokenChecker(HERE, keys or KEY.export_public(), **options)


def verdict(tokens, login):
    """The subject, or the refusal's code."""
    try:
        return tokens(tw.Attempt(login, ("127.0.0.1", 1)))["sub"]
    except tw.Reject as refusal:
        assert refusal.detail.isprintable()
        return TokenRefusal(refusal.code)


def signed(without=None, **changes):
    """A token from another issuer that holds the same key."""
    claims = {"aud": HERE, "sub": "p", "jti": "1", "iat": START, "exp": START + 30} | changes
    claims.pop(without, None)
    return jwt.PyJWS().encode(json.dumps(claims).encode(), KEY.export_private("pem"), "EdDSA")


def part(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def test_a_token_admits_once_and_each_refusal_reaches_the_client(world, clock):
    server = world.listen(identity=IDENTITY, authenticate=checker())
    token, late = KEY.issue(HERE, "knight", claims={"team": ["red", 1]}), KEY.issue(HERE, "late")
    user = world.join(server, login=token).peer.user
    assert (user["sub"], user["team"]) == ("knight", ["red", 1])
    assert world.refusal(server, login=token).code == 4003
    assert world.refusal(server, login=KEY.issue(ELSEWHERE, "lost")).code == 4004
    assert world.refusal(server, login=TokenKey.generate().issue(HERE, "forger")).code == 4001
    assert world.refusal(server).code == 4001
    clock.now += 60
    refusal = world.refusal(server, login=late)
    assert (refusal.reason, refusal.code) == (tw.Reason.REJECTED, 4002)
    assert len(server.peers) == 1


async def test_it_is_an_authenticate_under_asyncio_too():
    async with (
        aio.listen("127.0.0.1:0", identity=IDENTITY, authenticate=checker()) as server,
        aio.connect(server.invite(), login=KEY.issue(HERE, "knight").encode()),
    ):
        assert server.poll()[0].peer.user["sub"] == "knight"


def test_a_token_is_a_standard_jwt():
    token = KEY.issue(HERE.upper(), "騎士", lifetime=60)
    header = jwt.get_unverified_header(token)
    assert 0 <= header.pop("us") <= 1_000_000
    assert header == {"alg": "EdDSA", "typ": "JWT", "kid": KEY.id}
    claims = jwt.decode(token, KEY.export_public("pem"), ["EdDSA"], audience=HERE)
    assert set(claims) == {"aud", "sub", "jti", "iat", "exp"}
    assert (claims["sub"], claims["exp"] - claims["iat"]) == ("騎士", 60)
    assert (type(claims["iat"]), type(claims["exp"])) == (int, int)


def test_rounding_its_times_takes_nothing_from_a_tokens_life(clock):
    tokens = checker(leeway=0, max_lifetime=0.25)
    first, second = (KEY.issue(HERE, "p", lifetime=0.25) for _ in range(2))
    clock.now += 0.24
    assert verdict(tokens, first) == "p"
    clock.now += 0.02
    assert verdict(tokens, second) == TokenRefusal.EXPIRED


def test_a_pasted_fingerprint_is_read():
    tokens = TokenChecker(f"**{HERE}**。", KEY.export_public())
    assert verdict(tokens, KEY.issue(f"[{HERE}]", "p")) == "p"


@pytest.mark.parametrize(
    ("skew", "expected"),
    [(34.9, "p"), (35, TokenRefusal.EXPIRED), (-5, "p"), (-5.1, TokenRefusal.INVALID)],
)
def test_the_leeway_applies_at_both_ends_of_a_lifetime(clock, skew, expected):
    tokens, token = checker(), KEY.issue(HERE, "p")
    clock.now += skew
    assert verdict(tokens, token) == expected


def test_the_lifetime_is_capped(clock):
    tokens = checker(max_lifetime=60.1)
    assert verdict(tokens, KEY.issue(HERE, "p", lifetime=60.1)) == "p"
    assert verdict(tokens, KEY.issue(HERE, "p", lifetime=60.2)) == TokenRefusal.INVALID


def test_a_token_stays_used_through_its_leeway(clock):
    tokens, token = checker(), KEY.issue(HERE, "p")
    assert verdict(tokens, token) == "p"
    clock.now += 34.9
    assert verdict(tokens, token) == TokenRefusal.REUSED


def test_a_full_memory_refuses_newcomers_and_forgets_nothing_early(clock):
    tokens = checker(capacity=3)
    used = [KEY.issue(HERE, "p", lifetime=10) for _ in range(3)]
    flood = [KEY.issue(HERE, "q", lifetime=100) for _ in range(10)]
    assert {verdict(tokens, token) for token in used} == {"p"}
    assert {verdict(tokens, token) for token in flood} == {TokenRefusal.BUSY}
    assert {verdict(tokens, token) for token in used} == {TokenRefusal.REUSED}
    clock.now += 15
    assert [verdict(tokens, token) for token in flood[:4]] == ["q", "q", "q", TokenRefusal.BUSY]


def test_refused_tokens_take_no_memory_and_spoil_no_id(clock):
    tokens = checker(capacity=1)
    assert verdict(tokens, signed(aud=ELSEWHERE)) == TokenRefusal.FOREIGN
    assert verdict(tokens, signed(exp=START + 999)) == TokenRefusal.INVALID
    assert verdict(tokens, signed()[:-8] + "A" * 8) == TokenRefusal.INVALID
    assert verdict(tokens, signed()) == "p"


def test_setting_the_clock_back_revives_no_token(clock):
    tokens, token = checker(), KEY.issue(HERE, "p")
    assert verdict(tokens, token) == "p"
    clock.now += 60
    assert verdict(tokens, KEY.issue(HERE, "q")) == "q"
    clock.now = START
    assert verdict(tokens, token) == TokenRefusal.EXPIRED


def test_a_restart_revives_no_token(clock):
    tokens, token = checker(), KEY.issue(HERE, "p")
    assert verdict(tokens, token) == "p"
    clock.now += 0.01
    restarted = checker()
    assert verdict(restarted, token) == TokenRefusal.EXPIRED
    assert verdict(restarted, KEY.issue(HERE, "q")) == "q"


def test_issued_after_closes_the_gap_of_a_matchmaker_that_is_ahead(clock):
    ahead = signed(iat=int(START + 5))
    assert verdict(checker(), ahead) == "p"
    assert verdict(checker(issued_after=START + 5 + 1), ahead) == TokenRefusal.EXPIRED


def test_a_whole_second_iat_works_in_the_second_that_the_server_starts(clock):
    assert verdict(checker(), signed(iat=int(START))) == "p"
    assert verdict(checker(), signed(iat=int(START) - 1)) == TokenRefusal.EXPIRED
    assert verdict(checker(issued_after=0), signed(iat=int(START) - 1)) == "p"


def test_keys_rotate_and_used_tokens_stay_used():
    tokens, new = checker(), TokenKey.generate()
    used = KEY.issue(HERE, "p")
    assert verdict(tokens, used) == "p"
    assert verdict(tokens, new.issue(HERE, "new")) == TokenRefusal.INVALID
    tokens.set_keys([KEY.export_public(), new.export_public("pem")])
    assert verdict(tokens, used) == TokenRefusal.REUSED
    assert verdict(tokens, KEY.issue(HERE, "old")) == "old"
    assert verdict(tokens, new.issue(HERE, "new")) == "new"
    tokens.set_keys(new.export_public())
    assert verdict(tokens, KEY.issue(HERE, "old")) == TokenRefusal.INVALID
    with pytest.raises(tw.ConfigError):
        tokens.set_keys([KEY.export_public(), "{"])
    assert verdict(tokens, KEY.issue(HERE, "old")) == TokenRefusal.INVALID
    assert verdict(tokens, new.issue(HERE, "new")) == "new"


def test_the_audience_may_be_a_list(clock):
    assert verdict(checker(), signed(aud=[ELSEWHERE, HERE.upper()])) == "p"
    assert verdict(checker(), signed(aud=[ELSEWHERE])) == TokenRefusal.FOREIGN


@pytest.mark.parametrize(
    "claims",
    [
        *({"without": name} for name in ("aud", "sub", "jti", "iat", "exp")),
        *({"exp": value} for value in ("soon", None, True, float("nan"), float("inf"), 10**400)),
        {"iat": START * 1000, "exp": START * 1000 + 30},
        {"nbf": START + 10},
        {"sub": 17},
        {"jti": ""},
        {"jti": "\ud800"},
    ],
    ids=lambda claims: ascii(claims)[:30],
)
def test_a_signed_token_with_bad_claims_is_invalid(clock, claims):
    assert verdict(checker(), signed(**claims)) == TokenRefusal.INVALID


@pytest.mark.parametrize(
    "header",
    [b'{"alg":"none"}', b'{"alg":"HS256"}', b'{"alg":[]}', b'{"kid":{}}', b"[]", b"[" * 2500],
    ids=lambda header: header[:16].decode(),
)
def test_no_other_header_passes(clock, header):
    _, payload, signature = signed().split(".")
    for end in ("", signature):
        assert verdict(checker(), f"{part(header)}.{payload}.{end}") == TokenRefusal.INVALID


@settings(max_examples=60)
@given(
    st.one_of(st.none(), st.integers(), st.binary(), st.text(), st.lists(st.text()))
    | st.lists(st.binary().map(part), min_size=3, max_size=3).map(".".join)
)
def test_any_other_login_is_invalid(login):
    assert verdict(checker(), login) == TokenRefusal.INVALID


def test_no_altered_spelling_of_a_used_token_gets_in():
    tokens, token = checker(), KEY.issue(HERE, "p")
    assert verdict(tokens, token) == "p"
    spellings = [token + "==", token + "\n", token.encode()]
    spellings += [f"{token[:at]}B{token[at + 1 :]}" for at in range(len(token) - 1, 0, -7)]
    assert {verdict(tokens, each) for each in spellings} == {4001, 4003}


def test_the_longest_token_that_is_issued_fits_in_a_login(world):
    server = world.listen(identity=IDENTITY, authenticate=checker())
    with pytest.raises(tw.ConfigError, match="Put less in claims"):
        for size in range(2700, 3100):
            token = KEY.issue(HERE, "p", claims={"filler": "x" * size})
    assert len(token) > 4080
    assert world.join(server, login=token).peer.user["sub"] == "p"


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"fingerprint": HERE[:-1]}, "cut short"),
        ({"fingerprint": f"tickwire://127.0.0.1:1#{HERE}"}, "whole invite"),
        ({"fingerprint": IDENTITY}, "fingerprint must be"),
        ({"subject": 17}, "subject must be"),
        ({"lifetime": 0}, "lifetime must be"),
        ({"claims": {"exp": 0}}, "may not hold 'exp'"),
        ({"claims": {1: 2}}, "str keys"),
        ({"claims": {"skill": float("nan")}}, "JSON values"),
        ({"claims": {"skin": b""}}, "JSON values"),
    ],
)
def test_issue_names_a_bad_argument(arguments, complaint):
    with pytest.raises(tw.ConfigError, match=complaint):
        KEY.issue(**{"fingerprint": HERE, "subject": "p"} | arguments)


@pytest.mark.parametrize("option", ["max_lifetime", "leeway", "capacity", "issued_after"])
def test_the_checker_names_a_bad_option(option):
    with pytest.raises(tw.ConfigError, match=option):
        checker(**{option: -1})


NODE_DRIVER = """
import * as crypto from "node:crypto";
import { readFileSync } from "node:fs";

const { fingerprint, jwk, pem, kid, token } = JSON.parse(readFileSync(0, "utf8"));
const { publicKey, privateKey } = crypto.generateKeyPairSync("ed25519");
const fromJwk = crypto.createPrivateKey({ key: jwk, format: "jwk" });
const [header, claims, signature] = token.split(".");
console.log(JSON.stringify({
  withOurs: [fromJwk, pem].map((key) => issue(key, kid, fingerprint, "ours")),
  withItsOwn: issue(privateKey, "2031-spring", fingerprint, "its own"),
  public: [publicKey.export({ format: "jwk" }), publicKey.export({ format: "pem", type: "spki" })],
  private: [
    privateKey.export({ format: "jwk" }), privateKey.export({ format: "pem", type: "pkcs8" }),
  ],
  verified: crypto.verify(
    null, Buffer.from(`${header}.${claims}`), fromJwk, Buffer.from(signature, "base64url"),
  ),
}));
"""


def test_node_issues_tokens_with_the_documented_code_and_keys_go_both_ways(needs, tmp_path):
    needs(shutil.which("node"), "node")
    page = (Path(__file__).parents[2] / "docs/how-to/tokens.md").read_text(encoding="utf-8")
    script = tmp_path / "issue.mjs"
    script.write_text(re.search(r"```js\n(.*?)```", page, re.DOTALL)[1] + NODE_DRIVER)
    tokens = checker()
    given = {
        "fingerprint": HERE,
        "jwk": json.loads(KEY.export_private("jwk")),
        "pem": KEY.export_private("pem"),
        "kid": KEY.id,
        "token": KEY.issue(HERE, "p"),
    }
    command = [shutil.which("node"), script]
    made = json.loads(
        subprocess.check_output(command, input=json.dumps(given).encode(), timeout=30)
    )

    assert made["verified"] is True
    assert [verdict(tokens, token) for token in made["withOurs"]] == ["ours", "ours"]
    assert verdict(tokens, made["withItsOwn"]) == TokenRefusal.INVALID
    for public, private in zip(made["public"], made["private"], strict=True):
        tokens = checker([KEY.export_public(), public], issued_after=0)
        assert verdict(tokens, made["withItsOwn"]) == "its own"
        assert verdict(tokens, TokenKey.parse(private).issue(HERE, "parsed")) == "parsed"


JOSE_VERIFIER = """
const [jwk, token, audience, now] = process.argv.slice(1);
import(require("node:url").pathToFileURL(require.resolve("jose"))).then(async (jose) => {
  const key = await jose.importJWK(JSON.parse(jwk), "EdDSA");
  const options = { audience, maxTokenAge: 30, currentDate: new Date(now * 1000) };
  console.log((await jose.jwtVerify(token, key, options)).payload.sub);
});
"""


@pytest.mark.system
def test_nodes_jose_accepts_a_token_in_the_moment_that_it_is_issued(needs, clock):
    node = shutil.which("node")
    found = node and subprocess.run([node, "-e", 'require.resolve("jose")'], capture_output=True)
    needs(found and found.returncode == 0, "node, with jose on its NODE_PATH")
    arguments = [KEY.export_public(), KEY.issue(HERE, "p"), HERE, str(clock.now)]
    assert subprocess.check_output([node, "-e", JOSE_VERIFIER, *arguments], timeout=30) == b"p\n"
