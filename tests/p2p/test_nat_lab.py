"""Sessions and servers through the kernel's own NAT, in namespaces that touch no other network.

player -- router -- internet -- router -- player
                       `-- rendezvous
"""

import json
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

import namespaces

pytestmark = [pytest.mark.system, pytest.mark.once]

PLAYER = Path(__file__).with_name("lab_player.py")
FRIEND = Path(__file__).with_name("lab_friend.py")
RENDEZVOUS_IP = "203.0.113.1"
FIREWALL = 'chain input { type filter hook input priority 0; iifname "wan" ct state new drop; }'
RULES = """
table ip home {
    chain postrouting { type nat hook postrouting priority 100; oifname "wan" masquerade %s; }
    chain forward { type filter hook forward priority 0; iifname "wan" ct state new drop; }
    %s
}
"""
ROUTERS = {
    "home": RULES % ("", FIREWALL),
    "home without a firewall": RULES % ("", ""),
    "plain": "",
    "symmetric": RULES % ("fully-random", FIREWALL),
}


class Player:
    def __init__(self, process, namespace):
        self.process, self.namespace = process, namespace

    def __getattr__(self, name):
        def call(*arguments, **options):
            print(json.dumps([name, arguments, options]), file=self.process.stdin, flush=True)
            return json.loads(self.process.stdout.readline())

        return call

    def until(self, what, expected, timeout=10):
        end = time.monotonic() + timeout
        while (found := self.state()[what]) != expected:
            assert time.monotonic() < end, f"{what} is {found}, not {expected}"
            time.sleep(0.05)


class Lab(namespaces.Namespaces):
    def __init__(self, cleanup):
        super().__init__(cleanup)
        self.kind = "session"
        self.internet = self.namespace()
        self.run(self.internet, f"ip address add {RENDEZVOUS_IP}/32 dev lo")

    def rendezvous(self):
        arguments = ("-m", "tickwire", "rendezvous", "--listen", f"{RENDEZVOUS_IP}:7700")
        return self.spawn(self.internet, *arguments).stdout.readline()

    def router(self, kind, upstream=None):
        """Its outside address is 198.18.N.2, and its LAN is 192.168.1.0/24."""
        upstream = upstream or self.internet
        router = self.namespace()
        net, port = f"198.18.{self._made}", f"to{self._made}"
        self.run(
            upstream,
            f"ip link add {port} type veth peer name wan netns {router};"
            f"ip address add {net}.1/24 dev {port}; ip link set {port} up",
        )
        self.run(
            router,
            f"ip address add {net}.2/24 dev wan; ip link set wan up;"
            f"ip route add default via {net}.1; ip link add lan type bridge;"
            "ip address add 192.168.1.1/24 dev lan; ip link set lan up; nft -f -",
            ROUTERS[kind],
        )
        return router

    def carrier(self, distance):
        """A carrier's NAT, with `distance` plain routers between it and the internet."""
        chain = [self.internet]
        for _ in range(distance):
            chain.append(self.router("plain", chain[-1]))
        nat = self.router("home without a firewall", chain[-1])
        first = self._made - distance
        for number, namespace in enumerate(chain[:-1], first):
            self.run(namespace, f"ip route add 198.18.{self._made}.0/24 via 198.18.{number}.2")
        return nat

    def machine(self, router):
        machine = self.namespace()
        port = f"to{self._made}"
        self.run(
            router,
            f"ip link add {port} type veth peer name eth0 netns {machine};"
            f"ip link set {port} master lan up",
        )
        self.run(
            machine,
            f"ip address add 192.168.1.{self._made}/24 dev eth0; ip link set eth0 up;"
            "ip route add default via 192.168.1.1",
        )
        return machine

    def player(self, router):
        machine = self.machine(router)
        return Player(self.spawn(machine, PLAYER, self.kind), machine)

    def friend(self, machine, release):
        return Player(self.spawn(machine, FRIEND, release), machine)

    def pair(self, one, other):
        """Two members, behind routers of these kinds, or behind the same one if `other` is None."""
        router = self.router(one)
        host, guest = self.player(router), self.player(self.router(other) if other else router)
        invite = self.rendezvous()
        assert guest.join(host.host(rendezvous=invite), rendezvous=invite) == 1
        return host, guest


@pytest.fixture
def lab(needs):
    namespaces.require(needs, ("ip", "nft"), "nft list ruleset", "nftables")
    with ExitStack() as cleanup:
        yield Lab(cleanup)


@pytest.fixture(params=["session", "server"])
def each_kind(request, lab):
    lab.kind = request.param


def check_talk(one, other):
    for speaker, listener in ((one, other), (other, one)):
        speaker.until("peers", 1)
        speaker.count_to(20)
        listener.until("messages", list(range(20)))


@pytest.mark.parametrize("kind", ["home", "home without a firewall"])
@pytest.mark.usefixtures("each_kind")
def test_home_with_home_goes_direct(lab, kind):
    members = lab.pair(kind, kind)
    for member in members:
        member.until("routes", ["direct"], timeout=3)
        assert member.state()["ips"][0].startswith("198.18.")
    check_talk(*members)


@pytest.mark.parametrize("behind_carrier", ["host", "guest"])
@pytest.mark.usefixtures("each_kind")
def test_a_home_behind_a_carriers_nat_goes_direct(lab, behind_carrier):
    """That NAT remembers a packet that comes before its mapping, and then maps to another port."""
    routers = [lab.router("home", lab.carrier(distance=3)), lab.router("home")]
    host, guest = map(lab.player, routers if behind_carrier == "host" else reversed(routers))
    invite = lab.rendezvous()
    assert guest.join(host.host(rendezvous=invite), rendezvous=invite) == 1
    for member in (host, guest):
        member.until("routes", ["direct"], timeout=3)
    check_talk(host, guest)


@pytest.mark.parametrize("other", ["symmetric", "home"])
@pytest.mark.usefixtures("each_kind")
def test_symmetric_is_relayed(lab, other):
    members = lab.pair("symmetric", other)
    time.sleep(3)
    check_talk(*members)
    for member in members:
        state = member.state()
        assert (state["routes"], state["moves"], state["ips"]) == (["relay"], [], [RENDEZVOUS_IP])


def test_a_forwarded_port_makes_a_direct_path_between_symmetric_routers(lab):
    router = lab.router("symmetric")
    host = lab.player(router)
    forward = f"""
        add chain ip home prerouting {{ type nat hook prerouting priority -100; }}
        add rule ip home prerouting iifname "wan" udp dport 7777 dnat to 192.168.1.{lab._made}
        insert rule ip home forward ct status dnat accept
    """
    lab.run(router, "nft -f -", forward)
    guest, invite = lab.player(lab.router("symmetric")), lab.rendezvous()
    assert guest.join(host.host(rendezvous=invite, address=":7777"), rendezvous=invite) == 1
    for member in (host, guest):
        member.until("routes", ["direct"], timeout=3)
    check_talk(host, guest)


@pytest.mark.usefixtures("each_kind")
def test_two_members_behind_one_router_use_the_lan(lab):
    for member in lab.pair("symmetric", None):
        member.until("routes", ["direct"], timeout=3)
        assert member.state()["ips"][0].startswith("192.168.1.")


@pytest.mark.usefixtures("each_kind")
def test_a_direct_path_that_is_cut_falls_back_and_loses_nothing(lab):
    host, guest = lab.pair("home", "home")
    for member in (host, guest):
        member.until("routes", ["direct"])
    lab.run(lab.internet, "echo 0 > /proc/sys/net/ipv4/ip_forward")
    guest.count_to(200)
    host.until("messages", list(range(200)))
    for member in (host, guest):
        member.until("moves", ["direct", "relay"])


def test_friends_stay_in_one_game(lab):
    """The story of `test_friends_story.py`, with real processes."""
    host = lab.friend(lab.machine(lab.router("home")), "TODAY")
    ann = lab.friend(lab.machine(lab.router("home")), "TODAY")
    bob = lab.friend(lab.machine(lab.router("symmetric")), "LAST_MONTH")
    carl = lab.friend(lab.machine(lab.router("home")), "LAST_YEAR")
    invite = lab.rendezvous()
    code = host.host(invite)
    host.until("peers", [[1, "host", 3, False]])
    ann.join(code, rendezvous=invite, login="ann")
    ticket = bob.join(code, rendezvous=invite, login="bob")["ticket"]
    others = [[1, "host", 3, False], [2, "ann", 3, False]]
    host.until("peers", [*others, [3, "bob", 2, False]])
    host.until("routes", ["direct", "direct", "relay"])

    players = [host, ann, bob]
    for player in players:
        player.talk(True)
    lab.run(host.namespace, "ip link set eth0 down")
    time.sleep(8)
    lab.run(host.namespace, "ip link set eth0 up; ip route add default via 192.168.1.1")
    sent = [list(range(player.talk(False))) for player in players]
    assert all(len(numbers) > 20 for numbers in sent)
    for number, player in enumerate(players):
        player.until("heard from 0", sent[0])
        host.until(f"heard from {number + 1}", sent[number])
        assert player.state()["endings"] == []

    bob.process.kill()
    bob = lab.friend(bob.namespace, "LAST_MONTH")
    assert bob.join(code, rendezvous=invite, login="eve")["reason"] == "FULL"
    back = bob.join(code, rendezvous=invite, ticket=ticket)
    assert (back["id"], back["rejoined"]) == (3, True)
    assert back["took"] < 2  # without Python's own start, which a busy machine can stretch
    host.until("peers", [*others, [3, "bob", 2, True]])
    assert host.state()["endings"] == [[3, "REPLACED", True]]

    refusal = carl.join(code, rendezvous=invite, login="carl")
    assert refusal["detail"].startswith("You must update the game")


def test_a_lan_needs_no_server_and_is_not_seen_from_outside(lab):
    router = lab.router("home")
    server, host, guest, late = [lab.player(router) for _ in range(4)]
    outsider = lab.player(lab.router("home"))
    server.serve("Dedicated")
    code = host.host(host_timeout=3)
    host.advertise("Party")
    dedicated, party = guest.browse()
    assert party == ["Party", None, code]
    assert guest.browse_with_asyncio() == host.browse() == [dedicated, party]
    assert guest.connect(dedicated[1]) is True
    assert outsider.browse() == []

    assert guest.join(code.lower()) == 1
    check_talk(host, guest)
    host.process.kill()
    guest.until("host", 1, timeout=5)
    assert late.join(code) > 1
    lab.run(late.namespace, "ip link set eth0 down")
    time.sleep(5)
    assert late.state()["host"] == 1


def test_a_machine_with_no_network_can_play_with_itself(lab):
    machine = lab.player(lab.router("home")).namespace
    lab.run(machine, "ip link delete eth0")
    host, *guests = [Player(lab.spawn(machine, PLAYER), machine) for _ in range(3)]
    code = host.host()
    assert [guest.join(code) for guest in guests] == [1, 2]
    guests[0].until("routes", ["direct", "direct"])
