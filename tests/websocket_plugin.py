"""The pytest plugin of `make test-websocket`: the behaviour tests again, through WebSocket.

It takes the tests that run on both transports, and has each server listen with `web`, and each
RUDP client connect with `via="websocket"`, under whichever driver the test uses.
"""

from fnmatch import fnmatchcase

import pytest

import tickwire as tw
from tickwire._api import setup

# What a test may need that it cannot have here, with patterns of the names of those that do.
NEED_UDP = {
    "a datagram that is lost for good, or overtaken": [
        "test_only_a_reliable_mode_resends_a_lost_message?rudp-unreliable*",
        "test_only_reliable_waits_for_an_earlier_message?rudp-*_*",
        "test_only_reliable_waits_for_an_earlier_message?rudp-unreliable?",
        "test_a_loss_on_one_channel_holds_up_no_other*",
        "test_each_key_has_an_order_of_its_own*",
        "test_a_lost_message_is_delivered_late_if_reliable_*?rudp-unreliable*",
        "test_an_unreliable_message_that_loses_a_fragment_is_lost_whole*",
        "test_a_late_message_is_stale_only_against_its_own_key*",
        "test_parity_hides_loss_for_less_than_twice_the_bytes*",
    ],
    "loss that delays no later datagram": [
        "test_stats_describe_a_bad_path*",
        "test_remote_time_is_right_soon_after_a_sleep?rudp-*-5-*-clock-stops?",
        "test_late_inputs_seldom_leave_a_gap_and_their_delay_is_given_back*",
    ],
    "its full rate from the first moment, without TCP's slow start": [
        "test_nothing_gives_way_on_a_path_with_room*",
    ],
    "a relay that passes only UDP": [
        "test_a_*_process_may_end_as_soon_as_close_returns*",
        "test_a_blocking_close_outlasts_the_loss_of_its_first_goodbye*",
    ],
    "an invite without ?web": ["test_an_invite_holds_the_address_and_the_fingerprint*"],
}


def pytest_collection_modifyitems(config, items):
    left_out = [pattern for patterns in NEED_UDP.values() for pattern in patterns]

    def is_chosen(item):
        on_rudp = hasattr(item, "callspec") and item.callspec.params.get("transport") == "rudp"
        return on_rudp and not any(fnmatchcase(item.name, each) for each in left_out)

    config.hook.pytest_deselected(items=[item for item in items if not is_chosen(item)])
    items[:] = filter(is_chosen, items)


@pytest.fixture(autouse=True)
def through_websocket(monkeypatch):
    from support import World  # only now, so that its assertions are rewritten

    listen, dial = setup.Listening.__init__, setup.dial
    crash = World.crash

    def listen_with_web(self, runtime, address, schema, transports, *arguments, **options):
        if "rudp" in transports:
            options["web"] = tw.Web(webtransport=False)
        listen(self, runtime, address, schema, transports, *arguments, **options)

    def dial_websocket(runtime, target, schema, transport, *arguments, **options):
        if transport == "rudp" and options["rendezvous"] is None:
            options["via"] = "websocket"
        return dial(runtime, target, schema, transport, *arguments, **options)

    def crash_with_tcp(self, endpoint):
        """Or else the host would deliver the goodbye when it is next online."""
        host = crash(self, endpoint)
        for stream in list(host._runtime.tcp.connections.values()):
            stream.abort("")
        return host

    monkeypatch.setattr(World, "crash", crash_with_tcp)
    monkeypatch.setattr(setup.Listening, "__init__", listen_with_web)
    monkeypatch.setattr(setup, "dial", dial_websocket)
