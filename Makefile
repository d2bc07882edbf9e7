PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: reports atlas test quick lint lab

reports: $(READY)  ## the default notebooks, on the default SDK pairs
	$(BIN)/agentcore-repro run $(ARGS)

atlas: $(READY)  ## the whole catalog on every release
	$(BIN)/agentcore-repro run atlas $(ARGS)

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

quick: $(READY)  ## the tests that need no package index
	$(BIN)/pytest -n 2 --dist loadfile -m "not index" $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: $(READY)
	$(BIN)/jupyter lab notebooks/start.ipynb $(ARGS)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
