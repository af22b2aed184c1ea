import logging

import pytest


@pytest.fixture
def log(caplog):
    """Returns the `tickwire` logger's lines so far that have `text`, from `level` up."""
    caplog.set_level(logging.DEBUG, logger="tickwire")

    def lines(text="", level=logging.DEBUG):
        records = [each for each in caplog.records if each.name == "tickwire"]
        found = [each.getMessage() for each in records if each.levelno >= level]
        return [line for line in found if text in line]

    return lines
