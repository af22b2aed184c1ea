# Every target does its own set-up, in .venv, and needs no root.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
PYTEST := $(BIN)/python -m pytest -q -n 4 --dist worksteal
SOURCES := pyproject.toml setup.py $(shell find sdk transports -name '*.py' -o -name '*.c')
TEST_NEEDS := $(VENV)/extra-dev+examples+fleet

# The tests start many processes, which are slow without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-compiled test-interpreted test-system lint docs bench soak fuzz clean
.PRECIOUS: $(VENV)/extra-%

demo: $(VENV)/installed
	$(BIN)/tickwire demo

# The interpreted run needs no build, so it goes beside it.
test: $(TEST_NEEDS)
	@$(MAKE) --no-print-directory -j2 test-interpreted $(VENV)/installed
	@$(MAKE) --no-print-directory test-compiled

test-compiled: $(TEST_NEEDS) $(VENV)/installed
	$(PYTEST) -m 'not system'

test-interpreted: $(TEST_NEEDS)
	PYTHONPATH=$(CURDIR)/sdk:$(CURDIR)/transports $(PYTEST) -m 'not system and not once'

# Installs, network namespaces, Redis. What this machine lacks is skipped, with the reason.
test-system: $(TEST_NEEDS) $(VENV)/installed
	$(BIN)/python -m pytest -q -n 3 --dist loadfile -m system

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
bench:
	@$(MAKE) --no-print-directory VENV=.venv-bench .venv-bench/installed
	.venv-bench/bin/python -m pip --quiet install -r benchmarks/requirements.txt
	.venv-bench/bin/python -m benchmarks $(ARGS)

soak: $(VENV)/installed
	$(BIN)/python -m tools.soak $(ARGS)
	$(if $(ARGS),,$(BIN)/python -m tools.soak --real 10)

# The fuzzer follows Python's bytecode, so it runs the interpreted source.
fuzz: $(VENV)/extra-fuzz
	PYTHONPATH=$(CURDIR)/sdk:$(CURDIR)/transports $(BIN)/python -m tools.fuzz $(ARGS)

clean:
	rm -rf $(VENV) .venv-bench build site

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: $(SOURCES) | $(BIN)/python
	@echo "Building tickwire. Compiling takes about a minute."
	@rm -rf build
	$(PIP) install .
	@touch $@

# The dependencies and the extras named after the dash, without building the package itself.
$(VENV)/extra-%: pyproject.toml | $(BIN)/python
	$(BIN)/python tools/requirements.py $(subst +, ,$*) > $@.txt
	$(PIP) install -r $@.txt
	@touch $@
