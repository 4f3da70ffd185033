PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# xdist would start the files with the fewest tests last, and some of those are the slowest.
# The tests start kitbuild thousands of times. Under PYTHONDONTWRITEBYTECODE, each would compile it again.
PYTEST := "$(BIN)/python" -m compileall -q kitbuild && \
	PATH="$(BIN):$$PATH" "$(BIN)/python" -m pytest -n auto --maxprocesses 8 --dist loadfile --no-loadscope-reorder

INTEGRATION := tests/recipes/test_tensorflow_kdnn.py tests/recipes/test_onednn_kdnn.py \
	tests/bisect tests/steps tests/bundle/test_bazel.py tests/contracts tests/checks/test_calls.py tests/image/test_containers.py \
	tests/shared/test_servers.py tests/install/test_modules.py

.PHONY: demo test test-quick test-integration test-full lint bench docs

demo: $(VENV)/.installed
	"$(BIN)/kitbuild" build eigen-kblas -o blas=openblas

test: $(VENV)/.installed-test
	$(PYTEST) -m "not full"

test-quick: $(VENV)/.installed-test
	$(PYTEST) -m "not full and not real"

test-integration: $(VENV)/.installed-test
	scripts/install-test-tools
	$(PYTEST) -m full $(INTEGRATION)

test-full: $(VENV)/.installed-test
	scripts/install-test-tools
	$(PYTEST)

lint: $(VENV)/.installed-lint
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports" --no-cache

bench: $(VENV)/.installed
	benchmarks/install-peers
	"$(BIN)/python" -m benchmarks $(BENCH)

docs: $(VENV)/.installed
	"$(BIN)/python" scripts/command_reference.py > docs/reference/commands.md

$(VENV)/.installed: pyproject.toml
	test -x "$(BIN)/python" || $(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet "pip>=23.2"
	"$(BIN)/python" -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	"$(BIN)/python" -m pip install --quiet --editable ".[$*]"
	touch $@
