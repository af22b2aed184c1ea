import re
import shutil

import coin_chase
import pytest
from coin_chase import EARNED
from doc_samples import ROOT

PAGE = "docs/how-to/patches.md"


@pytest.mark.slow
@pytest.mark.runs(PAGE)
def test_old_and_new_builds_play_together_until_oldest_is_raised(page):
    coin_chase.prepare(page)
    page.sh("--save").finish()
    old = page.folder / "old" / "main.py"
    old.parent.mkdir()
    for file in page.folder.glob("*.py"):
        shutil.copy(file, old.parent)
    for change in ("class Gem", "# host.py", "# player.py"):
        page.patch(change)
    assert "can play with version 1" in page.sh("--check").finish()

    def play(host, guest, prize, hosts_view, guests_view):
        host.type(prize)
        guest.type("gold")
        host.expect(hosts_view)
        guest.expect(guests_view)
        host.kill()
        guest.kill()

    without_gem = rf"^gold=5 tomato:\d+ white:{EARNED}$"
    host, code = coin_chase.host(page)
    with_gem = rf"^cyan=1 gold=5 tomato:{EARNED} white:([5-9]|\d\d+)$"
    play(host, coin_chase.join(page, code, old), "cyan", with_gem, without_gem)
    host, code = coin_chase.host(page, old)
    play(host, coin_chase.join(page, code), "gold", without_gem, without_gem)

    page.patch("version=3")
    assert "cannot play with version 1" in page.sh("--check").finish(code=1)
    _, code = coin_chase.host(page)
    refused = page.start(old, "join", code)
    refused.finish(code=1)
    shown = re.search(r"```text\n(.*?)```", (ROOT / PAGE).read_text("utf-8"), re.DOTALL)[1]
    assert " ".join(shown.split()) in refused.errors
