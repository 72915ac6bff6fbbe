# Each target installs what it needs inside the checkout. `make` alone lists them.

PYTHON ?= python3
WORKERS ?= 3

VENV := .venv
CODEGEN := .venv-codegen
UV := .tools/uv/bin/uv
# The oldest supported Python. The tests install Patchgate on it, and the pinned code generator has wheels for it.
OLDEST_PYTHON := .tools/python3.11/bin/python
# Without wheels for the interpreter, fail at once instead of compiling for minutes.
SYNC := $(UV) pip sync --quiet --require-hashes --only-binary :all:
COMPILE := $(UV) pip compile --quiet --universal --python-version 3.11 --generate-hashes --no-header --no-annotate

.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help setup engine image demo test test-tools oldest-python full-history lint format stubs lock bench

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' $(MAKEFILE_LIST) | awk -F'|' '{ printf "make %-12s %s\n", $$1, $$2 }'

# Compiled here, since under PYTHONDONTWRITEBYTECODE every command would compile all that it imports.
setup: $(VENV)/.synced ## Install Patchgate and the development tools in .venv
	@$(VENV)/bin/python -m compileall -q clients runner images

demo: engine ## Judge a good, a breaking and an inapplicable patch
	@scripts/demo $(VENV)

test: image test-tools ## Run the tests; ARGS goes to pytest
	$(VENV)/bin/pytest -n $(WORKERS) --dist worksteal $(ARGS)

lint: setup $(CODEGEN)/.synced ## Check style, types, the protocol and its stubs
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(CODEGEN)/bin/buf lint proto
	scripts/check-stubs $(CODEGEN)

format: setup ## Format the code
	$(VENV)/bin/ruff check --fix-only
	$(VENV)/bin/ruff format

stubs: $(CODEGEN)/.synced ## Generate the Python stubs from proto/
	rm -f clients/patchgate/v1/*_pb2*
	scripts/stubs $(CODEGEN) clients

lock: $(UV) ## Lock the dependencies again; ARGS=--upgrade takes newer versions
	$(COMPILE) $(ARGS) --all-extras pyproject.toml requirements/dev.in -o requirements/dev.txt
	$(COMPILE) $(ARGS) requirements/codegen.in -o requirements/codegen.txt
	$(COMPILE) $(ARGS) requirements/fuzz.in -o requirements/fuzz.txt

bench: engine ## Time Patchgate beside other ways to test a patch; ARGS=--help
	@PYTHONPATH=tests $(VENV)/bin/python -m benchmarks $(ARGS)

engine: setup
	@scripts/engine $(VENV)

# Each test worker has a runner of its own, and without this all of them would build the image at once.
image: engine
	scripts/demo $(VENV) good

test-tools: oldest-python full-history

# The upgrade tests run the previous release, which they extract from the history.
full-history:
	@[ "$$(git rev-parse --is-shallow-repository)" = false ] || git fetch --quiet --unshallow

oldest-python: $(OLDEST_PYTHON)

.PRECIOUS: .tools/python%/bin/python
.tools/python%/bin/python: | $(UV)
	scripts/install-python $(UV) $* .tools/python$*

$(UV): requirements/dev.txt
	scripts/install-uv $(PYTHON) .tools/uv

$(VENV)/.synced: requirements/dev.txt pyproject.toml clients/patchgate/version.py | $(UV)
	test -x $(VENV)/bin/python || $(UV) venv --quiet --clear --no-project --python $(PYTHON) $(VENV)
	$(SYNC) --compile-bytecode --python $(VENV) requirements/dev.txt
	$(UV) pip install --quiet --python $(VENV) --no-deps --no-build-isolation --editable .
	@touch $@

$(CODEGEN)/.synced: requirements/codegen.txt | $(OLDEST_PYTHON)
	$(UV) venv --quiet --clear --no-project --python $(OLDEST_PYTHON) $(CODEGEN)
	$(SYNC) --python $(CODEGEN) requirements/codegen.txt
	@touch $@

include $(wildcard make/*.mk)
