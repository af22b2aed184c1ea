"""The send methods are ordinary methods on both builds: documented, patchable and forgiving."""

import inspect
from unittest import mock

import pytest

import tickwire as tw
from support import MODES

NAMES = ["send", *(f"send_{mode.name}" for mode in MODES)]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("owner", [tw.Peer, tw.Client])
def test_each_has_its_docstring_and_signature(owner, name):
    method = getattr(owner, name)
    assert inspect.getdoc(method).endswith(".")
    assert {"message", "channel", "receipt"} <= set(inspect.signature(method).parameters)


@pytest.mark.parametrize("name", NAMES)
def test_patching_the_class_or_one_peer_replaces_the_real_method(world, name):
    pair = world.pair()
    for target in (tw.Peer, pair.peer):
        with mock.patch.object(target, name, return_value=7):
            assert getattr(pair.peer, name)(b"caught") == 7
    assert getattr(pair.peer, name)(b"real") == 1
    world.run(0.5)
    assert world.messages(pair.client) == [b"real"]


def test_an_argument_of_the_wrong_type_gets_tickwires_own_error(world):
    pair = world.pair()
    for sender in (pair.peer, pair.client):
        with pytest.raises(tw.WrongChannel):
            sender.send(b"", channel=5)
        with pytest.raises(tw.UnknownMessage, match="must be an int"):
            sender.send_unreliable_sequenced(b"", "five")


def test_a_peer_points_a_stray_attribute_to_user(world):
    with pytest.raises(AttributeError, match=r"Peer\.user"):
        world.pair().peer.nickname = "Red"
