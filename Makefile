PYTHON ?= python3
BIN := .venv/bin
PACKAGES := python3-venv iproute2 nftables dnsmasq-base busybox iputils-ping util-linux

.PHONY: help setup demo test check lint bench pins

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

setup: ## Install the missing Debian packages, and netmuster into .venv
	@scripts/need-packages $(PACKAGES)
	@$(MAKE) --no-print-directory --silent .venv/installed

.venv/installed: pyproject.toml requirements.txt
	@echo "Installing netmuster into .venv"
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.txt --editable .
	$(BIN)/python -m compileall -q src
	touch $@

demo: setup ## Tell the product's story with real packets, then clean up
	@$(BIN)/netmuster demo

test: setup ## Run every test
	$(BIN)/pytest

check: lint ## Lint, types and the fast tests
	$(BIN)/pytest -m "not slow"

lint: setup ## Formatting, lint, strict types and import rules
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup ## Measure against the targets in docs/performance.md
	$(BIN)/python -m bench

pins: ## Rewrite requirements.txt from pyproject.toml (needs uv)
	uv pip compile --quiet --extra dev --no-header --no-annotate --python-version 3.11 pyproject.toml -o requirements.txt
