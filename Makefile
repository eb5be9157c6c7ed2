PYTHON ?= python3
BIN := .venv/bin
export VIDEO QUESTION

.PHONY: setup ffmpeg demo test lint

setup: ffmpeg .venv/.installed

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable ".[dev]"
	touch $@

ffmpeg:
	@sh scripts/install-ffmpeg.sh

demo: setup
	@$(BIN)/python examples/ask.py $${VIDEO:+--video "$$VIDEO"} $${QUESTION:+--question "$$QUESTION"}

test: setup
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=loadfile

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
