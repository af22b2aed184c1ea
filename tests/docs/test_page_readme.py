import json
import re

import pytest
from doc_samples import ROOT

import tickwire as tw


@pytest.mark.runs("README.md", "server.py", "client.py")
def test_the_readmes_client_is_answered_by_its_server(page):
    invite = page.start("server.py").line()
    assert page.run("client.py", invite) == "{'you said': 'hello'}\n"


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_the_links_lead_somewhere(name):
    """MkDocs checks the other pages' links."""
    targets = re.findall(r"\]\(([^)#:]+)[)#]", (ROOT / name).read_text("utf-8"))
    assert "docs/how-to/friends.md" in targets
    assert [target for target in targets if not (ROOT / target).exists()] == []


def test_the_version_is_the_same_everywhere():
    release = tw.__version__.rpartition(".")[0]
    assert f"This is version {release} " in (ROOT / "README.md").read_text("utf-8")
    assert re.search(r"## (.*)", (ROOT / "CHANGELOG.md").read_text("utf-8"))[1] == release
    assert json.loads((ROOT / "web" / "package.json").read_bytes())["version"] == tw.__version__
    docs = "".join(page.read_text("utf-8") for page in ROOT.glob("docs/**/*.md"))
    assert set(re.findall(r"tickwire-(\d+\.\d+\.\d+)", docs)) <= {tw.__version__}
