PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
BIN := .venv/bin
ENVIRONMENT := .venv/.python-$(PYTHON_VERSION)
INSTALLED := .venv/.installed
TRAINS := .venv/.trains

.PHONY: check-python install demo test fuzz docs benchmark

install: $(INSTALLED)

check-python:
	@$(PYTHON) -c '' 2>/dev/null || { echo "$(PYTHON) was not found. Install it, for example with \
	'uv python install $(PYTHON_VERSION)', or give its path as PYTHON=PATH." >&2; exit 1; }

$(ENVIRONMENT): | check-python
	$(PYTHON) -m venv --clear .venv
	touch $@

$(INSTALLED): EXTRA := dev
$(TRAINS): EXTRA := train
$(INSTALLED) $(TRAINS): $(ENVIRONMENT) pyproject.toml constraints.txt
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$(EXTRA)]'
	touch $(sort $@ $(TRAINS))

# The examples are tiny, and on a busy machine PyTorch's threads mostly wait for each other.
demo: export DUNNOCK_THREADS ?= 1
demo: $(TRAINS)
	mkdir -p build/demo
	$(BIN)/dunnock train classify examples/tickets.csv -o build/demo/tickets.dunnock
	$(BIN)/dunnock predict build/demo/tickets.dunnock --text "My parcel has not arrived" --explain
	$(BIN)/dunnock train tag examples/trips.jsonl -o build/demo/trips.dunnock
	$(BIN)/dunnock predict build/demo/trips.dunnock --text "A flight to Oslo next Friday, please"

.PHONY: test-install
test-install: check-python
	PYTHON=$(PYTHON) .ci/test-install

test: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile

FUZZ := build/fuzz
FUZZ_SECONDS ?= 60

$(FUZZ)/env/.installed: pyproject.toml tests/fuzz/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --constraint constraints.txt --editable '.[serve,parquet]' \
		--requirement tests/fuzz/requirements.txt
	touch $@

# Kernels check their indexes here, so they have a cache of their own.
fuzz: export NUMBA_BOUNDSCHECK = 1
fuzz: export NUMBA_CACHE_DIR = $(FUZZ)/kernels
fuzz: export PYTHONPATH = tests
fuzz: $(FUZZ)/env/.installed
	for target in readers patterns models; do \
		$(FUZZ)/env/bin/python -m fuzz.run $$target -max_total_time=$(FUZZ_SECONDS) || exit; \
	done
	$(FUZZ)/env/bin/python -m fuzz.server

docs: $(INSTALLED)
	$(BIN)/python docs/write_settings.py
	$(BIN)/python docs/draw_transformer.py

.peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install --quiet --constraint constraints.txt --requirement $<
	touch $@

.peers/nmt/.installed: benchmarks/peers/requirements-nmt.txt
	$(PYTHON) -m venv .peers/nmt
	.peers/nmt/bin/pip install --quiet --no-warn-conflicts --constraint constraints.txt --requirement $<
	.peers/nmt/bin/pip install --quiet --no-deps eole==0.6.4 joeynmt==2.3.0
	touch $@

# gensim has no wheel for Python 3.14.
.peers/gensim/.installed: .peers/.installed
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge python=3.13 pip
	$(@D)/bin/pip install --quiet --only-binary :all: 'gensim>=4.4'
	touch $@

# ERRANT parses with spaCy's English model, which is not on PyPI.
.peers/english/.installed: .peers/.installed
	.peers/bin/pip install --quiet errant==3.0.2
	micromamba create --quiet --yes --no-deps --prefix $(CURDIR)/$(@D) --channel conda-forge \
		python=3.11 spacy-model-en_core_web_sm=3.8.0
	touch $@

benchmark: $(INSTALLED) .peers/.installed $(patsubst %,.peers/%/.installed,nmt gensim english)
	$(BIN)/python -m benchmarks $(ONLY)
