PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
export VIDEO QUESTION

.PHONY: setup ffmpeg chromium demo test test-oldest lint docs bench

setup: ffmpeg $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --editable ".[dev]" $(PIP_OPTIONS)
	touch $@

ffmpeg chromium:
	@sh scripts/install-program.sh $@

demo: setup
	@$(BIN)/python examples/ask.py $${VIDEO:+--video "$$VIDEO"} $${QUESTION:+--question "$$QUESTION"}

test: setup chromium
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

test-oldest:
	mkdir -p outputs
	$(PYTHON) scripts/oldest_versions.py > outputs/oldest.txt
	$(MAKE) test VENV=outputs/oldest PIP_OPTIONS="--constraint outputs/oldest.txt"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/mkdocs build --strict

bench: setup
	$(BIN)/python benchmarks/speed $(BENCH)
