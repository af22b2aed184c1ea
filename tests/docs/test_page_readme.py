import re

import pytest
from doc_samples import ROOT


@pytest.mark.runs("README.md", "server.py", "client.py")
def test_the_readmes_client_is_answered_by_its_server(page):
    invite = page.start("server.py").line()
    assert page.run("client.py", invite) == "{'you said': 'hello'}\n"


def test_the_readmes_links_lead_somewhere():
    """MkDocs checks the other pages' links."""
    targets = re.findall(r"\]\(([^)#:]+)[)#]", (ROOT / "README.md").read_text("utf-8"))
    assert "docs/tutorial.md" in targets
    assert [target for target in targets if not (ROOT / target).exists()] == []
