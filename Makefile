PYTHON ?= python3

.PHONY: demo test test-all soak lint bench

demo: .venv-demo/installed
	.venv-demo/bin/tierwatch demo

PYTEST = .venv/bin/pytest --dist loadgroup --no-loadscope-reorder
test: .venv/installed
	$(PYTEST) --numprocesses 2 --quick

# Also the tests that need a browser, agent frameworks, coding agents or many processes.
test-all: .venv/installed .venv/npm-installed examples/typescript/dist/agent.js
	$(PYTEST) --numprocesses 4

# `make soak PARTS=kills` runs one of kills, spool and steady.
soak: .venv/installed
	.venv/bin/python -m tests.soak $(PARTS)

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

# `make bench BENCHMARKS=ingest` runs one. A benchmark that fails does not stop the others.
BENCHMARKS ?= ingest overhead imports classify gate hook proxy alert_latency queries features importing
bench: .venv/installed
	status=0; for name in $(BENCHMARKS); do \
		.venv/bin/python -m benchmarks.$$name || status=1; \
	done; exit $$status

# Claude Code comes with the claude-agent-sdk wheel. docs/coding-agents.md names both versions.
# oidc-provider is the identity provider that the tests of sign-in use.
.venv/npm-installed: Makefile | .venv/installed
	npm install --prefix .venv --no-audit --no-fund --save-exact @openai/codex@0.177.4 oidc-provider@9.16.1
	touch $@

examples/typescript/dist/agent.js: $(wildcard examples/typescript/*.ts examples/typescript/*.json)
	cd examples/typescript && npm ci --no-audit --no-fund && npm exec --no -- tsc

.venv/installed: EXTRAS = server,dev
.venv-demo/installed: EXTRAS = server
%/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $*
	$*/bin/python -m pip install --quiet --constraint constraints.txt --editable ".[$(EXTRAS)]"
	touch $@
