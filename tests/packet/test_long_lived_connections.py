"""Honest traffic of the kinds that run into the limits of what lies underneath."""

import tickwire as tw
from proving_ground import memory
from support import KIB, World, numbered


def test_talking_one_way_takes_no_more_memory_as_time_goes_by(world):
    sender, receiver = world.pair().way("up")

    def talk(frames):
        for _ in range(frames):
            sender.send_reliable(b"input")
            world.step()
            world.forget(receiver)

    talk(20)
    with memory() as used:
        talk(500)
    assert used.kept < 200 * KIB


def test_many_small_packets_on_a_long_lossy_path_leave_many_gaps_and_no_harm(transport):
    with World(transport, tw.Link(latency=0.9), frame=0.004) as world:
        server, client, _ = world.pair(config=tw.Config(redundancy=False))
        world.net.link = tw.Link(latency=0.9, loss=0.25)
        sent = [numbered(number) for number in range(900)]
        for message in sent:
            client.send_reliable(message)
            world.step()
        world.frame = 0.05
        world.until(lambda: world.count(server) == len(sent) or not client.connected)
        assert world.messages(server) == sent
