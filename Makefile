PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

CORPUS ?= runs/chitchat.jsonl

.PHONY: install demo test lint bench gpu

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[demo,dev]'
	touch $@

runs/chitchat.jsonl: examples/chitchat.py | install
	$(BIN)/python $< $@

demo: install runs/chitchat.jsonl
	$(BIN)/dialaug augment runs/chitchat.jsonl -o runs/demo -n 2 --base-model none --set train.epochs=12

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

runs/peers/installed: benchmarks/speed/peers.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

bench: install runs/peers/installed $(CORPUS)
	$(BIN)/python -m benchmarks.speed $(CORPUS) runs/bench-$(notdir $(abspath $(CORPUS))) --eole runs/peers/bin/eole

# With the Python at hand, which needs neither Ray nor MLflow.
gpu:
	python3 -m pytest --noconftest tests/gpu tests/training
	python3 -m benchmarks.gpu
