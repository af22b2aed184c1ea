"""The router's timers, which requests and pacing set and cancel in great numbers."""

import random

from tickwire_transports.router import Router


def test_cancelled_timers_are_forgotten_long_before_they_are_due():
    router = Router(1 << 20, lambda: None)
    for _ in range(10_000):
        router.call_at(3600.0, print).cancel()
    assert len(router._timers) < 300


def test_the_others_fire_in_order_even_if_a_timer_sets_and_cancels_many():
    router, fired = Router(1 << 20, lambda: None), []

    def fire(when):
        fired.append(when)
        for _ in range(50):
            router.call_at(3600.0, fired.append).cancel()

    for when in random.Random(1).sample(range(1000), 1000):
        timer = router.call_at(float(when), lambda _, when=when: fire(when))
        if when % 3:
            timer.cancel()
    router.handle_timers(7200.0)
    assert fired == list(range(0, 1000, 3))
