import pytest

pytest.register_assert_rewrite("doc_programs", "doc_samples")

from doc_programs import Page  # noqa: E402
from doc_samples import promised  # noqa: E402


def pytest_itemcollected(item):
    item.add_marker(pytest.mark.once)


@pytest.fixture
def page(request, tmp_path):
    """The page that the test's `runs` mark names. See doc_programs.py."""
    with Page(request.node.get_closest_marker("runs").args[0], tmp_path) as page:
        yield page


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    mark = item.get_closest_marker("runs")
    if mark and (idle := promised(*mark.args) - item.funcargs["page"].ran):
        pytest.fail(f"the test did not run {', '.join(map(str, sorted(idle)))}")
    return result
