# Every target sets up what it needs. PYTHON is 3.11 or newer.
PYTHON ?= python3
WORKERS ?= auto
BIN := .venv/bin
INSTALLED := .venv/installed
AXE := .axe/node_modules/axe-core/axe.min.js
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
# Bytecode is made as it is needed, which is much quicker than for all that is installed.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow lint docs model test-model test-packaging test-cluster bench bench-kills constraints

demo: $(INSTALLED)
	$(BIN)/skillyard run "Give me a report on this table" -f examples/sales.csv -y </dev/null

test: $(INSTALLED)
	$(BIN)/pytest -q -n $(WORKERS)

test-slow: $(INSTALLED) $(AXE)
	$(BIN)/pytest -q -n $(WORKERS) -m slow

$(AXE):
	npm install --silent --prefix .axe --no-save --ignore-scripts axe-core@4.14.1

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Renews the pages that are made from the code, and builds the site in build/manual/site.
docs: $(INSTALLED) $(BIN)/zensical
	$(BIN)/python -m manual
	$(BIN)/python -m manual.site

$(BIN)/zensical: $(INSTALLED)
	$(BIN)/python -m pip install -q --disable-pip-version-check --no-compile -c constraints.txt zensical
	@touch $@

model: $(INSTALLED)
	$(BIN)/python -c 'from skillyard.models.local.starter import STARTER, install; list(install(STARTER))'

# On one worker, since the model takes every core.
test-model: $(INSTALLED)
	$(BIN)/pytest -q -rP -m real_model

test-packaging: $(INSTALLED)
	$(BIN)/pytest -q -n $(WORKERS) -m packaging

# The tests start and stop the servers. First come those of a cluster alone, then those of the
# storage layer and all that stands on it, again, on PostgreSQL and S3.
test-cluster: $(INSTALLED) .cluster/bin/temporal
	$(BIN)/pytest -q -m cluster
	$(BIN)/pytest -q -n $(WORKERS) --cluster tests/storage tests/bots tests/admin tests/worker tests/server/test_runs.py

.cluster/bin/temporal:
	@test -n "$(CONDA)" || { echo "This needs micromamba, mamba or conda on PATH." >&2; exit 1; }
	$(CONDA) create -q -y -p $(CURDIR)/.cluster --override-channels -c conda-forge \
		postgresql=18.6 seaweedfs=4.18 temporalio-cli=1.7.0

# Beside the peers, which are installed in .bench. For one measure: make bench ARGS="start --ours"
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.peers $(ARGS)

# 200 seeded kills in each of five kinds of work. For others: make bench-kills KILL_SEED=2
bench-kills: $(INSTALLED)
	KILLS=200 $(BIN)/pytest -q -rP -n $(WORKERS) -m slow tests/durability/test_kills.py -k any_moment

# Pins the newest versions that suit every supported Python.
constraints: | $(BIN)/pip
	$(BIN)/python -m pip install -q --disable-pip-version-check uv
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --group docs --universal \
		--python-version 3.11 --upgrade --no-header --no-annotate -o constraints.txt

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/python -m pip install -q --disable-pip-version-check --no-compile -c constraints.txt \
		-e ".[local,mcp,server,cluster,dev]"
	@touch $@

# Debian's python3 comes without ensurepip. The system's pip, if there is one, can stand in for it.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { \
		echo "Skillyard needs Python 3.11 or newer. Name one: make PYTHON=python3.12" >&2; exit 1; }
	$(PYTHON) -m venv --without-pip .venv
	@$(BIN)/python -m ensurepip --default-pip >/dev/null 2>&1 \
		|| $(PYTHON) -m pip --python $(BIN)/python install -q pip || { \
		echo "$(PYTHON) has no ensurepip or pip. On Debian or Ubuntu: sudo apt install python3-venv" >&2; \
		exit 1; }
