# Every target does its own set-up, in .venv. Only test-windows needs root.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
PYTEST := $(BIN)/python -m pytest -q -n 4 --dist worksteal
SOURCES := pyproject.toml setup.py $(shell find sdk transports -name '*.py' -o -name '*.[ch]')
TEST_NEEDS := $(VENV)/extra-dev+examples+fleet
WEB_NEEDS := web/node_modules/.installed
LOWEST := $(VENV)/lowest
LOWEST_PYTEST := $(subst $(BIN),$(LOWEST)/bin,$(PYTEST))
WINDOWS := .venv-windows
WINDOWS_TOOLS := TICKWIRE_PYTHON=$(abspath $(BIN))/python tools/windows

# The tests start many processes, which are slow without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-interpreted test-lowest test-system test-web test-setup wheel
.PHONY: test-websocket test-windows windows-setup lint docs bench bench-sync bench-tunnels bench-setup soak sweep fuzz clean
.PRECIOUS: $(VENV)/extra-%

demo: $(VENV)/installed
	$(BIN)/tickwire demo

test: test-setup
	$(PYTEST) -m 'not system and not slow'

test-slow: test-setup
	$(PYTEST) -m 'slow and not system'

# The tests that run on both transports, with RUDP's packets going through WebSocket.
test-websocket: test-setup
	$(PYTEST) -p websocket_plugin -m 'not system and not slow' \
		tests/aio tests/api tests/channels tests/engine tests/identity tests/schema tests/sync

# Runs the source as it is, so it needs no build.
test-interpreted: $(TEST_NEEDS)
	PYTHONPATH=$(CURDIR)/sdk:$(CURDIR)/transports $(PYTEST) -m 'not system and not once'

# The source again, on the lowest dependency versions that pyproject.toml allows. That environment
# has no linters, and tickwire is not installed in it, so the tests that need either are left out.
test-lowest: export PYTHONPATH := $(CURDIR)/sdk:$(CURDIR)/transports
test-lowest: $(LOWEST)/ready
	TICKWIRE_REQUIRE_SYSTEM_TESTS= $(LOWEST_PYTEST) -m 'not system and not slow' \
		--ignore tests/api/test_typing.py --ignore tests/tooling/test_import_cycles.py
	$(LOWEST_PYTEST) -m system tests/fleet/test_registry_contract.py

# Installs, past releases, network namespaces, Redis. What this machine lacks is skipped.
test-system: test-setup
	$(BIN)/python -m pytest -q -n 3 --dist loadfile -m system

# The TypeScript client, in Node and in real browsers, against Python servers. It needs Node. A browser
# that is not on PATH, or named by TICKWIRE_CHROMIUM or TICKWIRE_FIREFOX, is skipped.
test-web: export TICKWIRE_PYTHON := $(abspath $(BIN))/python
test-web: $(WEB_NEEDS) test-setup
	cd web && npm run --silent check
	cd web && npm run --silent test
	$(BIN)/python -m tickwire schema examples.arena.protocol:ARENA --typescript examples/arena/web/game.ts
	cd web && npm run --silent test:arena
	cd web && ../tools/loopback_only.sh npm run --silent test:browser

# Windows builds under Wine. It needs root and micromamba. ARGS=ci runs the part that CI does.
test-windows: windows-setup
	$(WINDOWS_TOOLS)/test.sh $(ARGS)

windows-setup: $(WINDOWS)/built

# Much of the build uses one core, so the test tools are installed meanwhile.
test-setup:
	@$(MAKE) --no-print-directory -s -j2 wheel $(TEST_NEEDS)
	@$(MAKE) --no-print-directory -s $(VENV)/installed

wheel: $(VENV)/built

lint: $(TEST_NEEDS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform win32 sdk transports
	$(BIN)/mypy --platform darwin sdk transports
	PYTHONPATH=sdk:transports $(BIN)/lint-imports --no-cache

docs: $(VENV)/extra-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

# The rivals get an environment of their own. ARGS=--write rewrites docs/performance.md.
bench: bench-setup .venv-bench/released
	.venv-bench/bin/python -m benchmarks $(ARGS)
	$(if $(filter-out --quick --write,$(ARGS)),,@$(MAKE) --no-print-directory -j1 bench-sync bench-tunnels)

# The last two parts of `make bench`. Without node, each says that it is skipped.
bench-sync: bench-setup
	if command -v node > /dev/null && command -v npm > /dev/null; then \
		npm install --prefix .venv-bench/node --no-package-lock --no-save --no-audit --no-fund \
			--ignore-scripts @colyseus/schema@5; fi
	rm -f .venv-bench/node/node_modules/.package-lock.json
	.venv-bench/bin/python -m benchmarks.sync $(ARGS)

bench-tunnels: bench-setup $(if $(shell command -v npm),$(WEB_NEEDS))
	tools/loopback_only.sh .venv-bench/bin/python -m benchmarks.tunnels $(ARGS)

bench-setup:
	@$(MAKE) --no-print-directory VENV=.venv-bench .venv-bench/installed
	.venv-bench/bin/python -m pip --quiet install -r benchmarks/requirements.txt

# Version 0.1, compiled, for the relayed case. Without git's history, that case says it is missing.
.venv-bench/released: | bench-setup
	-git archive --output=$@.tar 67eb3b6 && .venv-bench/bin/python -m pip --quiet install \
		--no-deps --target $@ $@.tar

soak: $(VENV)/installed
	$(BIN)/python -m tools.soak $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m tools.soak --real 10)

sweep: $(VENV)/installed
	$(BIN)/python -m tools.sweep $(ARGS)

# The fuzzer follows Python's bytecode, so it runs the interpreted source.
fuzz: $(VENV)/extra-fuzz
	PYTHONPATH=$(CURDIR)/sdk:$(CURDIR)/transports $(BIN)/python -m tools.fuzz $(ARGS)

clean:
	rm -rf $(VENV) $(WINDOWS) .venv-bench build site web/node_modules web/dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/built: $(SOURCES) | $(BIN)/python
	@echo "Building tickwire. Compiling takes a minute or two."
	@rm -rf build $(VENV)/wheel
	$(PIP) wheel --no-deps --wheel-dir $(VENV)/wheel .
	@touch $@

# The first command replaces an older build of the same version. The second adds the dependencies.
$(VENV)/installed: $(VENV)/built
	$(PIP) install --force-reinstall --no-deps $(VENV)/wheel/*.whl
	$(PIP) install $(VENV)/wheel/*.whl
	@touch $@

$(WEB_NEEDS): web/package.json web/package-lock.json
	@command -v npm > /dev/null || { echo "This needs Node 20.19 or later, with npm." >&2; exit 1; }
	cd web && npm ci --silent --no-audit --no-fund --ignore-scripts
	@touch $@

$(LOWEST)/ready: pyproject.toml tools/requirements.py
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python tools/requirements.py --lowest $(subst +, ,$(TEST_NEEDS:$(VENV)/extra-%=%)) > $@.txt
	$(subst $(BIN),$(LOWEST)/bin,$(PIP)) install -r $@.txt
	@touch $@

$(WINDOWS)/ready: pyproject.toml tools/windows/setup.sh | $(TEST_NEEDS)
	$(WINDOWS_TOOLS)/setup.sh
	@touch $@

$(WINDOWS)/built: $(WINDOWS)/ready $(SOURCES)
	$(WINDOWS_TOOLS)/build.sh
	@touch $@

# The dependencies and the extras named after the dash, without building the package itself.
$(VENV)/extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python tools/requirements.py $(subst +, ,$*) > $@.txt
	$(PIP) install -r $@.txt
	@touch $@
