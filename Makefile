PYTHON ?= python3
BIN := .venv/bin
PIP_INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable
# Every worker process imports these, and starts far more slowly without bytecode.
COMPILE := $(BIN)/python -m compileall -q packline flows tasks deployments
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

.PHONY: install demo test test-quick test-lowest test-consumers scenes campaigns lint chromium bench

# Every extra, and the tools for development: several GB.
install: .venv/.with-extras
	@$(COMPILE)

# Only packline's own requirements.
demo: .venv/.installed
	@$(COMPILE)
	$(BIN)/python flows/pack.py

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) .
	touch $@

.venv/.with-extras: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP_INSTALL) '.[tensorflow,clip,audit,dask,s3,heic,plot,dev]'
	touch .venv/.installed $@

test: lint chromium
	$(PYTEST)

# About two minutes. tests/conftest.py chooses the tests.
test-quick: install
	$(PYTEST) -m quick

# The main job, in a fresh environment with the oldest versions that pyproject.toml allows. It needs Python 3.11.
# make test-lowest [LOWEST_EXTRAS=dask,s3] [LOWEST_TESTS=tests/storage]
LOWEST := .venv-lowest
LOWEST_EXTRAS := dask,s3,heic,plot
LOWEST_TESTS := tests/test_main_job.py
test-lowest:
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --extra $(LOWEST_EXTRAS) \
		--output-file $(LOWEST)/versions.txt pyproject.toml
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --constraint $(LOWEST)/versions.txt \
		--editable '.[$(LOWEST_EXTRAS),dev]'
	$(LOWEST)/bin/pytest $(LOWEST_TESTS)

# Other projects' own readers and trainers, in an environment of their own.
CONSUMERS := .venv-consumers
test-consumers: $(CONSUMERS)/.installed
	$(CONSUMERS)/bin/pytest tests/consumers

$(CONSUMERS)/.installed: pyproject.toml constraints.txt tests/consumers/requirements.txt
	$(PYTHON) -m venv $(CONSUMERS)
	$(CONSUMERS)/bin/pip install --quiet --constraint constraints.txt --editable '.[s3,torch,dev]' \
		--requirement tests/consumers/requirements.txt
	touch $@

# The suite runs a small share of the scenes, and of the campaigns.
scenes: install
	$(BIN)/python -m tests.scenes.trials --scenes 2000 $(if $(SEED),--seed $(SEED))

# make campaigns [SEED=1]
campaigns: install
	$(BIN)/python -m tests.campaigns.kills --runs 100 $(if $(SEED),--seed $(SEED))
	$(BIN)/python -m tests.campaigns.damage --damages 200 $(if $(SEED),--seed $(SEED))

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Some tests drive a browser. Root on Debian gets it here; for others the tests say what they need.
chromium:
	@if [ -z "$$CHROMIUM" ] && ! command -v chromium >/dev/null && [ "$$(id -u)" = 0 ] && command -v apt-get >/dev/null; \
	then apt-get update -qq && apt-get install -y -qq chromium >/dev/null; fi

# make bench PHOTOS=folder [COUNT=30000] [CODECS=jpeg]
bench: install
	$(if $(PHOTOS),,$(error Name a folder of photos: make bench PHOTOS=folder))
	$(BIN)/python -m benchmarks.speed "$(PHOTOS)" $(if $(COUNT),--count $(COUNT)) $(if $(CODECS),--codecs $(CODECS))
