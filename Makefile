PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint bench

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/thyrofed demo --out out/demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

PEERS := $(VENV)/peers
DATA ?= $(THYROFED_TEST_DATA)
SITE_PACKAGES := -c 'import site; print(site.getsitepackages()[0])'

# The peers see the project's packages, so that both sides use one torch. Flower is installed again all the
# same, because its programs must start the peers' Python.
$(PEERS)/installed: benchmarks/peers/requirements.txt | $(VENV)/installed
	$(BIN)/python -m venv --without-pip $(PEERS)
	$(BIN)/python $(SITE_PACKAGES) > "$$($(PEERS)/bin/python $(SITE_PACKAGES))/project.pth"
	$(PEERS)/bin/python -m pip install --quiet --no-deps --ignore-installed --requirement $<
	$(PEERS)/bin/python -m pip install --quiet --requirement $<
	touch $@

bench: install $(PEERS)/installed
	$(BIN)/python -m benchmarks.table $(if $(DATA),--data "$(DATA)") $(ROWS)
