"""Figures at the edge between two units."""

import pytest

from tickwire_transports import format_duration, format_size

pytestmark = pytest.mark.once


def test_a_figure_that_rounds_up_takes_the_next_unit():
    assert [format_duration(each) for each in (0.9994, 0.9996)] == ["999 ms", "1.0 s"]
    sizes = [format_size(each) for each in (999.4, 999.6, 999_940, 999_960)]
    assert sizes == ["999 B", "1.0 kB", "999.9 kB", "1.0 MB"]
