import dataclasses
import math
from fractions import Fraction
from functools import partial

import pytest

import tickwire as tw


@dataclasses.dataclass
class Ping:
    id: int


channel = partial(tw.Channel, name="chat", delivery=tw.Delivery.RELIABLE)
message_type = partial(tw.MessageType, type=Ping)
schema = partial(tw.Schema, name="caves")
MAKERS = [tw.Config, tw.RetryPolicy, tw.Link, channel, message_type, schema]


def test_defaults_are_the_documented_ones():
    retry = (None, 1.0, 30, "exponential")
    assert dataclasses.astuple(tw.Config()) == (
        *(retry, None, 20.0, 10.0, 2.0, True, True, None),
        *(1200, 64, 32 << 20, 64 << 20, 64 << 20, 1 << 30, None, None),
    )
    assert dataclasses.astuple(tw.Link()) == (0, 0, 0, 1, 0, 0, None, None, None, None, None)


@pytest.mark.parametrize("make", MAKERS)
def test_every_field_refuses_nonsense_by_name(make):
    for field in dataclasses.fields(make()):
        wrong = [object(), math.nan, math.inf, "", b"1", {1: 2}]
        wrong += [1] if field.type in (bool, bool | None) else [True]
        wrong += [] if field.name in ("seed", "priority") else [-1, 10**5000]
        for value in wrong:
            with pytest.raises(tw.ConfigError, match=field.name):
                make(**{field.name: value})


@pytest.mark.parametrize("make", [*MAKERS, tw.Identity.generate, tw.Compress])
def test_values_are_immutable_and_take_no_new_attributes(make):
    value = make()
    for name in [*(name for name in dir(value) if not name.startswith("_")), "extra"]:
        with pytest.raises(AttributeError):
            setattr(value, name, 1)


@pytest.mark.parametrize(
    ("make", "field", "low", "high", "step"),
    [
        (tw.Config, "packet_budget", 256, 9000, 1),
        (tw.Config, "max_message_size", 1, 32 << 20, 1),
        (channel, "capacity", 1, 32768, 1),
        (message_type, "max_size", 1, 32 << 20, 1),
        (tw.Link, "loss", 0, 1, 0.001),
    ],
)
def test_ranges_include_both_ends_and_nothing_beyond(make, field, low, high, step):
    for value in (low, high):
        assert getattr(make(**{field: value}), field) == value
    for value in (low - step, high + step):
        with pytest.raises(tw.ConfigError, match=field):
            make(**{field: value})


@pytest.mark.parametrize("buffer", ["send_buffer", "receive_buffer", "total_buffer"])
def test_a_small_buffer_says_to_lower_the_message_size_too(buffer):
    with pytest.raises(tw.ConfigError, match=f"{buffer}.*Lower max_message_size too, to 4,096"):
        tw.Config(**{buffer: 4096})
    assert getattr(tw.Config(**{buffer: 4096}, max_message_size=4096), buffer) == 4096


def test_limits_can_be_lifted():
    config = tw.Config(tw.RetryPolicy(max_count=None), silence_timeout=None, interrupt_after=None)
    assert {config.retry.max_count, config.silence_timeout, config.interrupt_after} == {None}


def test_retry_bounds_may_meet_but_not_cross():
    assert tw.RetryPolicy(1, 1).min_interval == 1
    with pytest.raises(tw.ConfigError, match=r"min_interval.*above max_interval"):
        tw.RetryPolicy(2.0)


def test_any_kind_of_number_is_stored_as_a_float():
    link = tw.Link(latency=Fraction(1, 4), loss=1)
    assert (repr(link.latency), repr(link.loss)) == ("0.25", "1.0")


def test_a_class_in_place_of_an_instance_says_to_call_it():
    with pytest.raises(tw.ConfigError, match=r"write Compress\("):
        channel(pipeline=[tw.Compress])
