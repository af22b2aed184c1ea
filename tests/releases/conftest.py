import io
import shutil
import subprocess
import tarfile
from contextlib import ExitStack, closing

import pytest

pytest.register_assert_rewrite("release_match")

from release_match import Match  # noqa: E402
from release_support import HERE, RELEASES, TODAY, Version, Worker  # noqa: E402


@pytest.fixture(scope="session", params=RELEASES)
def extracted(request, tmp_path_factory):
    """A release's name, and its files from git's history, or None if the history lacks them."""
    name = request.param
    if not shutil.which("git"):
        return name, None
    command = ["git", "archive", "--format=tar", RELEASES[name]]
    archive = subprocess.run(command, cwd=HERE.parents[1], capture_output=True)
    if archive.returncode != 0:
        return name, None
    tree = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)  # since Python 3.11.4
        files.extractall(tree)
    return name, tree


@pytest.fixture
def tree(extracted, needs):
    name, tree = extracted
    needs(tree, f"git, and a clone whose history has release {name} ({RELEASES[name]})")
    return tree


@pytest.fixture
def release(extracted, tree):
    return Version.from_tree(extracted[0], tree)


@pytest.fixture(scope="module")
def worker_on():
    """`worker_on(version)` is the one worker that a module's tests share."""
    workers = {}
    with ExitStack() as cleanup:

        def find(version):
            if version not in workers:
                workers[version] = Worker(version, cleanup)
            return workers[version]

        yield find


@pytest.fixture
def old(release, worker_on):
    return worker_on(release)


@pytest.fixture
def new(worker_on):
    return worker_on(TODAY)


@pytest.fixture(params=["old-hosts", "new-hosts"])
def sides(request, old, new):
    """The worker that serves or hosts, and the one that joins it."""
    return (old, new) if request.param == "old-hosts" else (new, old)


@pytest.fixture
def match():
    with closing(Match()) as match:
        yield match
