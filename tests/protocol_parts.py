"""Settings and senders for the tests that drive one part of the protocol, with no endpoint."""

from tickwire_transports.channels.message import NO_KEY, Message
from tickwire_transports.channels.sender import Sender
from tickwire_transports.channels.sent_frames import PacketBuilder
from tickwire_transports.counters import Budget, Counters
from tickwire_transports.pacing.uplink import Uplink, UplinkShare
from tickwire_transports.packet.congestion import CongestionController
from tickwire_transports.settings import UNLIMITED, Backoff, ChannelSpec, Settings
from tickwire_transports.wire import NEVER

PACKET_SIZE = 1200


def settings_with(*deliveries, receive_buffer=1 << 20, max_message_size=1 << 20):
    """One channel for each delivery, numbered from 0."""
    return Settings(
        channels=[ChannelSpec(delivery) for delivery in deliveries],
        backoff=Backoff(0.0, 1.0, UNLIMITED, False),
        silence_timeout=10.0,
        interrupt_after=1.0,
        connect_timeout=5.0,
        redundancy=False,
        packet_budget=PACKET_SIZE,
        burst=64,
        max_message_size=max_message_size,
        send_buffer=1 << 30,
        receive_buffer=receive_buffer,
        total_buffer=1 << 30,
        max_peers=1,
    )


def greeted_sender(settings):
    """A sender whose other end has the same settings."""
    sender = Sender(settings, Budget(settings.total_buffer), Counters())
    sender.accept_parameters(settings.window, settings.lookahead)
    return sender


def queue(sender, channel, data, receipt=0):
    sender.lane_for(channel, len(data)).push(Message(channel, data, 0, NO_KEY, receipt))


def next_packet(sender, now):
    """The frames that the sender would put in a packet now."""
    sender.prepare(now)
    builder = PacketBuilder(PACKET_SIZE, PACKET_SIZE, now)
    sender.packet_scheduler.fill(builder)
    return builder.frames


def lone_controller(packet_size):
    """The congestion controller of an endpoint's only connection."""
    uplink = Uplink(NEVER, Counters(), lambda when, action: None)
    return CongestionController(packet_size, uplink, UplinkShare(lambda: None))
