PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[tensorflow,clip,dask,s3,heic,dev]'
	touch $@

demo: install
	$(BIN)/python flows/pack.py

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# make bench PHOTOS=folder
bench: install
	$(BIN)/python -m benchmarks.speed $(PHOTOS) --count $(or $(COUNT),10000)
