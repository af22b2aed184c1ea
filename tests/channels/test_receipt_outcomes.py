"""The sending end's receipts: each has exactly one outcome, and their number is bounded."""

from tickwire_transports.channels.receipts import Receipts, encode_outcome


def test_an_outcome_is_twice_the_receipt_plus_one_if_delivered():
    assert (encode_outcome(21, False), encode_outcome(21, True)) == (42, 43)


def test_only_the_first_outcome_of_an_issued_receipt_counts():
    receipts = Receipts()
    first, second = receipts.issue(), receipts.issue()
    receipts.resolve(encode_outcome(first, True))
    receipts.fail(first)
    receipts.resolve(encode_outcome(second + 1, True))
    receipts.fail_all()
    assert receipts.outcomes == [encode_outcome(first, True), encode_outcome(second, False)]


def test_the_oldest_fail_when_too_many_are_pending():
    receipts = Receipts()
    issued = [receipts.issue() for _ in range(1 << 18)]
    assert receipts.outcomes == []
    receipts.issue()
    assert receipts.outcomes == [encode_outcome(each, False) for each in issued[: 1 << 15]]
