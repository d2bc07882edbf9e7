PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
# Many container images set this. uv compiles nothing, so every process would compile its imports anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: reproduce reports atlas test quick lint lab

reproduce: $(READY)  ## the three reported bugs, on the releases at which they begin and end
	$(BIN)/agentcore-repro run lost-history stale-state voice-transcripts -p quick true -p draws 4 \
	  --out build/reproduce $(ARGS)

reports: $(READY)  ## the default notebooks, on every release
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

# uv installs ten times as fast as pip, but does not read which index pip is set to use.
PIPS_INDEX = $$($(BIN)/python -m pip config list | sed -n "s/.*\.index-url='\(.*\)'/\1/p" | head -n 1)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	@UV_DEFAULT_INDEX=$${UV_DEFAULT_INDEX:-$${UV_INDEX_URL:-$(PIPS_INDEX)}} \
	  $(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[dev]'
	touch $@
