"""Lost frames are restored from parity, where that is cheaper than frames on a confirmed base."""

import itertools
import random
import re
from pathlib import Path

import pytest
from sync_support import Ship, Table, tap

import tickwire as tw
from tickwire.sync._parity import SHARD, Protector, Restorer

PAGE = Path(__file__).parents[2] / "docs" / "sync-protocol.md"


def protect(frames, share=0.5):
    protector = Protector()
    return [
        each for frame in frames for each in protector.cut(frame, share) + protector.take_parity()
    ]


def restore(messages):
    restorer, frames = Restorer(), {}
    for message in messages:
        restorer.handle_message(message)
        frames |= restorer.frames
    return [frames[number] for number in sorted(frames)]


def test_the_documented_example_is_what_is_sent():
    block = re.findall(r"```hex\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[2]
    messages = [bytes.fromhex(line.partition("#")[0]) for line in block.splitlines()]
    frames = [message[2:-1] for message in messages[:2]]
    assert protect(frames) == messages
    assert restore(messages[1:]) == restore(messages[::2]) == frames


@pytest.mark.parametrize("size", [5, 1500])
def test_any_three_losses_among_six_messages_are_restored(size):
    rng = random.Random(size)
    frames = [rng.randbytes(size + rng.randrange(9)) + bytes(rng.randrange(3)) for _ in range(8)]
    messages = protect(frames)
    for lost in itertools.combinations(range(6), 3):
        assert restore(each for at, each in enumerate(messages) if at not in lost) == frames


def test_heavy_loss_restores_no_wrong_frame_and_keeps_little():
    rng = random.Random(1)
    frames = [rng.randbytes(rng.choice([9, 200, 1000, 4000])) for _ in range(300)]
    restorer, restored = Restorer(), set()
    for message in protect(frames):
        if rng.random() > 0.3:
            restorer.handle_message(message)
        restored.update(restorer.frames.values())
        assert len(restorer.frames) <= 64
    assert 150 < len(restored) < 300
    assert restored < set(frames)


class Herd:
    """Each tick, 30 of 150 ships move. After each frame, the replica must be at one commit."""

    def __init__(self, world, same_movers=False):
        self.table = Table(world)
        self.player = self.table.join()
        self.ships = [Ship() for _ in range(150)]
        self.keys = [self.table.world.spawn(ship) for ship in self.ships]
        self.commits, self.lags = {}, []
        self.random, self.same_movers = random.Random(1), same_movers
        self.table.on_tick = self.move
        self.heard = tap(self.player.client)

    def move(self):
        for ship in self.ships[:30] if self.same_movers else self.random.sample(self.ships, 30):
            ship.x += self.random.randrange(1, 9)
            ship.hp = self.random.randrange(100)
        self.commits[self.table.world.tick + 1] = [ship.x for ship in self.ships]

    def check(self):
        replica = self.player.replica
        if replica.tick:
            assert [replica[key].x for key in self.keys] == self.commits[replica.tick]
        self.lags.append(self.table.world.tick - replica.tick)

    def run(self, seconds, **link):
        """Returns the bytes that were sent."""
        self.table.loop.net.link = tw.Link(latency=0.05, **link)
        self.heard.clear()
        self.lags.clear()
        before = self.player.peer.stats.bytes_sent
        self.table.run(seconds, self.check)
        return self.player.peer.stats.bytes_sent - before

    def has_parity(self):
        return any(data[0] > SHARD for name, data in self.heard if name == "sync.frames" and data)


def test_parity_hides_loss_for_less_than_twice_the_bytes(world):
    herd = Herd(world)
    herd.run(1)
    clean = herd.run(1)
    assert not herd.has_parity()
    herd.run(1.5, loss=0.1)
    assert herd.run(4, loss=0.05) / 4 < 2 * clean
    assert herd.has_parity()
    assert sum(lag > 5 for lag in herd.lags) < 0.03 * len(herd.lags)
    with world.blackout():
        herd.table.run(0.7, herd.check)
    herd.run(0.6)
    assert herd.lags[-1] <= 3


def test_a_steady_herd_goes_on_the_confirmed_base_instead(world):
    herd = Herd(world, same_movers=True)
    herd.run(3, loss=0.1)
    assert herd.lags[-1] <= 6
    assert not herd.has_parity()


@pytest.mark.slow
def test_a_chain_shows_only_whole_commits_on_a_terrible_path(world):
    herd = Herd(world)
    herd.run(15, loss=0.15, jitter=0.02, duplicate=0.05, reorder=0.05)
    assert herd.has_parity()
    assert sorted(herd.lags)[len(herd.lags) // 2] <= 5
