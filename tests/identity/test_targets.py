import pytest
from hypothesis import given
from hypothesis import strategies as st

import tickwire as tw
from tickwire._identity.invites import Target, format_invite, parse_bind, parse_target

PIN, OTHER = "k7qm" * 13, "a" * 52
INVITE = f"tickwire://game.example:7777#{PIN}"


@pytest.mark.parametrize(
    ("address", "expected"),
    [
        (":7777", ("", 7777)),
        (" 127.0.0.1:0\n", ("127.0.0.1", 0)),
        ("LocalHost:65535", ("localhost", 65535)),
        ("[::]:7777", ("::", 7777)),
        ("[FE80::0001%Eth0]:1", ("fe80::1%Eth0", 1)),
        ("bücher.example:1", ("xn--bcher-kva.example", 1)),
        (("", 7777), ("", 7777)),
        (["::1", 7777], ("::1", 7777)),
    ],
)
def test_bind_addresses(address, expected):
    assert parse_bind(address) == expected


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("localhost", "no port"),
        ("[::1]", "no port"),
        ("::1:7777", "brackets"),
        ("localhost:65536", "port"),
        ("localhost:-1", "port"),
        ("localhost:\u0667", "port"),
        ("my host:1", "host"),
        ("256.0.0.1:1", "host"),
        ("127.0.0.010:1", "host"),
        ("a..b:1", "host"),
        ("udp://localhost:1", "URL"),
        (("localhost", True), "port"),
        (("localhost", "1"), "port"),
        ((None, 1), "host"),
        (7777, "host:port"),
    ],
)
def test_a_bad_address_names_the_cause(address, cause):
    with pytest.raises(tw.ConfigError, match=cause):
        parse_bind(address)
    with pytest.raises(tw.ConfigError, match=cause):
        parse_target(address, tw.Trust.ANY)


@pytest.mark.parametrize(
    "pasted",
    [
        *(form.format(INVITE) for form in ("{}", " {}\r\n", '"{}"', "<{}>", "`{}`", "“{}”.")),
        INVITE.upper(),
        f"\ufeff{INVITE}\u200b",
        INVITE.replace("#", "/#"),
        INVITE.removeprefix("tickwire://"),
        *(f"{INVITE[:at]}\n  {INVITE[at:]}" for at in (4, 15, 60)),
    ],
    ids=ascii,
)
def test_a_pasted_invite_reads_like_the_clean_one(pasted):
    assert parse_target(pasted, None) == Target("game.example", 7777, frozenset([PIN]))


def full_width(text):
    return "".join(chr(ord(char) + 0xFEE0) for char in text)


DECORATIONS = [
    full_width,
    *(
        form.format
        for form in (
            *("**{}**", "_{}_", "~~{}~~", "||{}||", "```\n{}\n```", "> {}", "- {}"),
            *("[{}]", "[[{}]]", "{{{}}}", "「{}」", "【{}】。", "¿{}?", "({})!?", "**[{}]**"),
            *(
                "{}?",
                "{}。",
                "{}\uff01",
                "{}\u061f",
                "\U0001f449 {} \u2764\ufe0f",
                "\u3000{}\u061c",
            ),
        )
    ),
]


@pytest.mark.parametrize("decorate", DECORATIONS, ids=lambda decorate: ascii(decorate("x")))
def test_whatever_a_chat_puts_around_an_invite_address_or_fingerprint_is_ignored(decorate):
    for host, written in [("game.example",) * 2, ("192.0.2.1",) * 2, ("fe::1", "[fe::1]")]:
        expected = Target(host, 7777, frozenset([PIN]))
        assert parse_target(decorate(f"tickwire://{written}:7777#{PIN}"), None) == expected
        assert parse_target(decorate(f"{written}:7777#{PIN}"), None) == expected
        assert parse_target(decorate(f"{written}:7777"), decorate(PIN)) == expected
    with pytest.raises(tw.ConfigError, match="cut short"):
        parse_target(decorate("tickwire://127.0.0.1:7777#"), None)


@pytest.mark.parametrize("decorate", [full_width, "「**{}**」。".format], ids=["wide", "wrapped"])
def test_pasted_invites_reach_a_server_and_a_rendezvous(world, decorate):
    server = world.listen()
    world.check_talks(world.join(server, decorate(server.invite())))
    rendezvous = decorate(world.net.rendezvous())
    host = world.add(tw.host_session(rendezvous=rendezvous, network=world.net.host()))
    options = {"rendezvous": rendezvous, "network": world.net.host(), "wait": False}
    guest = world.add(tw.join_session(decorate(host.code), **options))
    world.expect(guest, tw.SessionStarted)
    with pytest.raises(tw.ConfigError, match="an invite, not a code"):
        tw.join_session(rendezvous, **options)


def test_marks_that_belong_to_an_address_stay():
    assert parse_target("_game.example:1", PIN).host == "_game.example"
    assert parse_target("[192.0.2.1]:1", PIN).host == "192.0.2.1"
    with pytest.raises(tw.ConfigError, match="host"):
        parse_bind("?:7777")


@pytest.mark.parametrize("invite", [INVITE, format_invite("2001:db8::1", 7777, PIN)])
def test_an_invite_cut_anywhere_says_so(invite):
    for end in range(len("tickwire:"), len(invite)):
        for cut in (invite[:end], invite[:end] + "…", invite[:end] + "..."):
            with pytest.raises(tw.ConfigError, match="cut short"):
                parse_target(cut, None)


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        (INVITE + " see you", "too long"),
        ("join " + INVITE, "text before"),
        (INVITE[:-1] + "0", "holds '0'"),
        (":7777", "no host"),
        ("localhost:0", "port"),
    ],
)
def test_a_bad_target_names_the_cause(target, cause):
    with pytest.raises(tw.ConfigError, match=cause):
        parse_target(target, None)


@pytest.mark.parametrize(
    ("target", "trust", "pins"),
    [
        ("127.0.0.1:1", None, None),
        ("LOCALHOST:1", None, None),
        (("::1", 1), None, None),
        ("127.0.0.1:1", PIN, {PIN}),
        ("game.example:1", tw.Trust.ANY, None),
        ("game.example:1", f" {PIN.upper()}\n", {PIN}),
        ("game.example:1", [PIN, OTHER], {PIN, OTHER}),
        (INVITE, tw.Trust.ANY, {PIN}),
        (INVITE, {PIN, OTHER}, {PIN}),
    ],
)
def test_which_fingerprints_are_accepted(target, trust, pins):
    assert parse_target(target, trust).pins == pins


@pytest.mark.parametrize("host", ["192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_a_remote_target_without_a_pin_lists_the_choices(host):
    with pytest.raises(tw.ConfigError, match=r"invite.*fingerprint.*Trust\.ANY"):
        parse_target((host, 7777), None)


@pytest.mark.parametrize("trust", [[], "", "any", True, False, b"x", [PIN, None], PIN[1:], OTHER])
def test_trust_that_is_nonsense_or_contradicts_the_invite_is_refused(trust):
    with pytest.raises(tw.ConfigError, match="trust"):
        parse_target(INVITE, trust)


@given(st.ip_addresses().map(str), st.integers(1, 65535))
def test_invites_round_trip(host, port):
    assert parse_target(format_invite(host, port, PIN), None) == Target(host, port, {PIN})


@given(st.integers(0, len(INVITE)), st.integers(0, 20), st.text(":#[]%/.0a \x1b\ud800") | st.text())
def test_any_text_gives_a_pinned_target_or_a_printable_error(at, length, junk):
    try:
        target = parse_target(INVITE[:at] + junk + INVITE[at + length :], None)
    except tw.ConfigError as error:
        assert str(error).isprintable()
    else:
        (pin,) = target.pins
        assert parse_target(format_invite(target.host, target.port, pin), None) == target
