import re

import pytest


@pytest.mark.runs("docs/how-to/state-sync.md")
def test_a_client_steers_its_ship_in_a_synced_world(page):
    invite = page.start("server.py").line()
    for ship in (1, 2):
        last = page.run("client.py", invite).splitlines()[-1]
        assert int(re.fullmatch(rf"Ship {ship} is drawn at (\d+)\.", last)[1]) >= 45
