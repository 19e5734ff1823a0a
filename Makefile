PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test test-kubelet lint types

setup: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev,kind]'
	touch $@

demo: setup
	$(BIN)/gpucert run --sandbox

test: setup
	$(BIN)/pytest -n 3 --dist loadfile -ra

test-kubelet: setup
	$(BIN)/pytest -m kubelet -ra

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

types: setup
	$(BIN)/mypy
