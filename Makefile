PYTHON ?= python3
VENV ?= .venv
HARNESS := $(VENV)/bin/harness

export ORT_DISABLE_TELEMETRY := 1
# Names reach the shell through the environment, where they stay text.
override BASE := $(value BASE)
export BASE

.PHONY: help run nightly sweep compare report bench test lint any-family
.DEFAULT_GOAL := help
MAKEFLAGS += --no-builtin-rules --no-print-directory

# Runs `harness run $(1)`, after installing torch if one of those models has yet to be exported.
run-zoo = extras=$$($(HARNESS) zoo --extras $(1)) \
	&& { [ -z "$$extras" ] || $(MAKE) $(VENV)/.with-export; } \
	&& $(HARNESS) run $(1) $(ARGS)

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /\1\t/p' Makefile | expand -t 12
	@echo 'FAMILY      Run one family of modelzoo.toml:' $$(sed -n 's/^family *= *"\([^"]*\)".*/\1/p' modelzoo.toml | sort -u)
	@echo 'Options for harness go in ARGS, as in: make rnn ARGS=--fresh'

run: $(VENV)/.ready ## Run jobs/quick.toml
	@$(HARNESS) run jobs/quick.toml $(ARGS)

nightly: $(VENV)/.ready ## Run jobs/nightly.toml, then compare with the baselines
	@$(call run-zoo,jobs/nightly.toml) --compare

sweep: $(VENV)/.ready ## Run jobs/rnn-sweep.toml
	@$(HARNESS) run jobs/rnn-sweep.toml $(ARGS)

compare: $(VENV)/.ready ## Compare the last run with its baselines, or with BASE=commit
	@$(HARNESS) compare $(ARGS) $${BASE:+-- "$$BASE"}

report: $(VENV)/.ready ## Write results/report.html
	@$(HARNESS) report $(ARGS)

bench: $(VENV)/.with-dev ## Run jobs/quick.toml as pytest-benchmark cases
	$(VENV)/bin/pytest -p harness.bench --pyargs harness.bench --job jobs/quick.toml $(ARGS)

test: $(VENV)/.with-dev ## Run the tests
	$(VENV)/bin/pytest -q -n auto --maxprocesses 4 --dist loadfile $(ARGS)

lint: $(VENV)/.with-dev ## Run ruff and mypy
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

$(VENV)/.ready: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable .
	@touch $@

$(addprefix $(VENV)/.with-,dev export peers): $(VENV)/.with-%: $(VENV)/.ready
	$(VENV)/bin/pip install --quiet --editable '.[$*]'
	@touch $@

Makefile pyproject.toml: ;

# Any other target is a family, even if a file has its name.
%: export FAMILY = $@
%: any-family $(VENV)/.ready
	@$(call run-zoo,--family "$$FAMILY")
