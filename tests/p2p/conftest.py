import pytest

pytest.register_assert_rewrite("p2p_support")

from p2p_support import Party  # noqa: E402


@pytest.fixture
def party():
    """Members behind port-restricted NATs, a rendezvous, and 20 ms between any two."""
    with Party() as party:
        yield party


@pytest.fixture
def lan():
    with Party(lan=True) as lan:
        yield lan


@pytest.fixture(params=["direct", "relay", "lan"])
def anywhere(request):
    """Each of the ways in which members can be linked."""
    nat = "symmetric" if request.param == "relay" else "port-restricted"
    with Party(nat=nat, lan=request.param == "lan") as party:
        yield party
