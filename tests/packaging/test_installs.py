"""Real installs, outside the checkout.

Compiling is slow, so six installs stand for the whole matrix. Each source (wheel, sdist, git) and
each Python is installed once compiled and once not. Only the wheel is compiled with optimisation.
"""

import functools
import json
import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

pytestmark = [pytest.mark.system, pytest.mark.once, pytest.mark.timeout(600)]

ROOT = Path(__file__).parent.parent.parent
NO_COMPILER = {"CC": "/nonexistent/cc"}
EXTENSIONS = (".so", ".pyd")
FROM_SOURCE = [
    ("sdist", "3.12", "compiled"),
    ("sdist", "3.13", "interpreted"),
    ("git", "3.13", "compiled"),
    ("git", "3.11", "interpreted"),
]

QUICK_COMPILER = '#!/bin/sh\nexec cc "$@" -O0 -g0\n'

# Writes every output that it is asked for, and then fails on the last source of all.
FAILING_COMPILER = """#!/bin/sh
case "$*" in *_batch.c*) exit 1;; esac
while [ $# -gt 1 ]; do
    if [ "$1" = -o ]; then echo junk > "$2"; echo "$2" >> "$0.log"; fi
    shift
done
"""


def run(*command, cwd, **variables):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTHONPATH", "TICKWIRE_", "GIT_"))
    }
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=inherited | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, f"{command}\n{result.stdout[-4000:]}\n{result.stderr[-4000:]}"
    return result.stdout


@functools.cache
def find_python(version):
    """A shim of pyenv's is on PATH even for a version that it will not run, so each is tried."""
    candidates = [shutil.which(f"python{version}")]
    if shutil.which("pyenv"):
        versions = Path(run("pyenv", "root", cwd=ROOT).strip(), "versions")
        candidates += sorted(versions.glob(f"{version}.*/bin/python"), reverse=True)
    for python in filter(None, candidates):
        asked = [python, "-c", "import sys, venv; print(sys.executable)"]
        answer = subprocess.run(asked, capture_output=True, text=True)
        if answer.returncode == 0:
            return answer.stdout.strip()
    return None


class Environment:
    """A virtual environment, in a folder with no source. It borrows the workshop's pip."""

    def __init__(self, workshop, name, version):
        self.folder = workshop.folder / f"{name}-{version}"
        self._pip = [workshop.tools / "pip", "--python", self.folder / "bin/python"]
        run(find_python(version), "-m", "venv", "--without-pip", self.folder, cwd=workshop.folder)

    def run(self, program, *arguments, **variables):
        return run(self.folder / "bin" / program, *arguments, cwd=self.folder, **variables)

    def pip(self, *arguments, **variables):
        run(*self._pip, *arguments, cwd=self.folder, **variables)

    def install(self, *sources, **variables):
        # pip would keep a wheel that it built, and use it whatever the compiler.
        self.pip("install", "--no-cache-dir", "--no-compile", *sources, **variables)

    def check_demo(self, build):
        report = json.loads(self.run("tickwire", "demo", "--json", "--duration", "1s"))
        assert (report["build"], report["faults"]) == (build, [])
        assert set(report["transports"]) == {"rudp", "quic"}

    def freeze_and_play(self):
        game = shutil.copy(Path(__file__).with_name("frozen_game.py"), self.folder)
        self.run("pyinstaller", "--noconfirm", game)
        self.pip("uninstall", "-y", "tickwire")
        return json.loads(run(self.folder / "dist/frozen_game/frozen_game", cwd=self.folder))


class Workshop:
    """A copy of the project as a git repository of its own, and what has been built from it."""

    def __init__(self, folder, background):
        self.folder = folder
        self.project = folder / "project"
        self._copy_project()
        run(sys.executable, "-m", "venv", "tools", cwd=folder)
        self.tools = folder / "tools/bin"
        run(self.tools / "pip", "install", "--no-compile", "--upgrade", "pip", "build", cwd=folder)
        run(self.tools / "python", "-m", "build", "--sdist", self.project, cwd=folder)
        (self.sdist,) = self.project.glob("dist/*.tar.gz")
        self.from_source = {case: background.submit(self._install, *case) for case in FROM_SOURCE}

    def git(self, *arguments):
        return run("git", *arguments, cwd=self.project)

    @functools.cached_property
    def compiled_wheel(self):
        return self._wheel("3.11")

    @functools.cached_property
    def fallback_wheel(self):
        return self._wheel("3.12", **self._compiler("failing-cc", FAILING_COMPILER))

    def _copy_project(self):
        listed = run("git", "ls-files", "-z", "--cached", "-o", "--exclude-standard", cwd=ROOT)
        for name in listed.split("\0"):
            if (ROOT / name).is_file():
                (self.project / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, self.project / name)
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        self.git("init")
        self.git("add", ".")
        self.git(*author, "-c", "commit.gpgsign=false", "commit", "-m", "Copy the project")

    def _compiler(self, name, script):
        path = self.folder / name
        path.write_text(script)
        path.chmod(0o755)
        return {"CC": str(path), "LDSHARED": f"{path} -shared"}

    def _wheel(self, version, **variables):
        environment = Environment(self, "builder", version)
        environment.pip("wheel", "--no-deps", self.project, **variables)
        (wheel,) = environment.folder.glob("*.whl")
        return wheel

    def _install(self, source, version, build):
        environment = Environment(self, source, version)
        origin = self.sdist if source == "sdist" else f"git+{self.project.as_uri()}"
        compiler = self._compiler("quick-cc", QUICK_COMPILER)
        environment.install(origin, **(compiler if build == "compiled" else NO_COMPILER))
        return environment


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """The installs from source run on a second core, while the tests build the wheels."""
    folder = tmp_path_factory.mktemp("installs")
    background = ThreadPoolExecutor(1)
    yield functools.cache(lambda: Workshop(folder, background))
    background.shutdown(cancel_futures=True)
    shutil.rmtree(folder)


@pytest.fixture
def workshop(shared, needs):
    needs(sys.platform == "linux", "Linux")
    needs(shutil.which("git") and (ROOT / ".git").exists(), "a git checkout")
    needs(shutil.which("cc"), "a C compiler")
    for version in ("3.11", "3.12", "3.13"):
        needs(find_python(version), f"Python {version}")
    return shared()


def names_in(wheel):
    with zipfile.ZipFile(wheel) as archive:
        return set(archive.namelist())


def test_the_sdist_holds_every_source_and_nothing_built(workshop):
    with tarfile.open(workshop.sdist) as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    needed = workshop.git("ls-files", "sdk", "transports").split()
    assert names >= {*needed, "setup.py", "pyproject.toml", "README.md", "LICENSE"}
    assert not [name for name in names if name.startswith("build") or name.endswith(EXTENSIONS)]


def test_the_wheel_holds_the_typed_packages_and_nothing_else(workshop):
    names = names_in(workshop.compiled_wheel)
    assert names >= {"tickwire/py.typed", "tickwire_transports/py.typed"}
    folders = {name.partition("/")[0] for name in names if ".dist-info/" not in name}
    assert folders == {"tickwire", "tickwire_transports"}
    assert not [name for name in names if Path(name).name.startswith(("test_", "conftest"))]


def test_a_compiler_that_fails_late_leaves_no_half_built_extension(workshop):
    names = names_in(workshop.fallback_wheel)
    assert ".so\n" in (workshop.folder / "failing-cc.log").read_text()
    sources = workshop.git("ls-files", "sdk/*.py", "transports/*.py").split()
    assert names >= {source.partition("/")[2] for source in sources} > set()
    assert not [name for name in names if name.endswith(EXTENSIONS)]


def test_builds_leave_nothing_that_git_would_show(workshop):
    for built in (workshop.sdist, workshop.compiled_wheel, workshop.fallback_wheel):
        assert built.is_file()
    assert workshop.git("status", "--porcelain") == ""


@pytest.mark.parametrize(("version", "build"), [("3.11", "compiled"), ("3.12", "interpreted")])
def test_a_wheel_runs_the_demo_and_freezes_into_a_game(workshop, version, build):
    compiled = build == "compiled"
    wheel = workshop.compiled_wheel if compiled else workshop.fallback_wheel
    environment = Environment(workshop, "wheel", version)
    environment.install(wheel, "pyinstaller", **NO_COMPILER)
    environment.check_demo(build)
    assert environment.freeze_and_play() == {
        "frozen": True,
        "heard": {
            "rudp udp": {"over": "rudp"},
            "quic udp": {"over": "quic"},
            "rudp websocket": {"over": "rudp"},
        },
        "compiled": compiled,
        "batching": compiled,
    }


@pytest.mark.parametrize(("source", "version", "build"), FROM_SOURCE)
def test_an_install_from_source_runs_the_demo(workshop, source, version, build):
    environment = workshop.from_source[source, version, build].result()
    environment.check_demo(build)
    variables = {} if build == "compiled" else NO_COMPILER
    paths = json.loads(environment.run("tickwire", "doctor", "--json", **variables))["paths"]
    assert paths["batching"]["in_use"] == (build == "compiled")
    assert ("no C compiler" in paths["compiled core"]["why"]) == (build == "interpreted")
