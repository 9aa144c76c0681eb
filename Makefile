PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)
# Each core runs its own tests, so the numeric libraries' idle threads must not spin on it.
PYTEST := OPENBLAS_THREAD_TIMEOUT=18 OMP_WAIT_POLICY=passive "$(BIN)/pytest" -n auto

.PHONY: demo test test-full lint bench generated

demo: .venv/installed-demo
	bash examples/demo.sh demo

test: lint
	$(PYTEST) -m "not slow"

test-full: lint
	$(PYTEST)

lint: .venv/installed-test
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: .venv/installed-bench
	missed=0; for script in speed scale accuracy cleaning cleaning_scale fusion identifying "signs default"; do \
		set -- $$script; "$(BIN)/python" benchmarks/$$1.py $$2 || missed=1; \
	done; exit $$missed

generated: .venv/installed-test
	"$(BIN)/python" tests/reference.py > docs/commands.md
	for shell in bash zsh fish; do _MMID_COMPLETE=source_$$shell "$(BIN)/mmid" | grep . > completions/mmid.$$shell; done

.venv/installed-%: pyproject.toml
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --editable ".[$*]"
	@# A test's reference for FaceNet. Its own requirements pin an old torch.
	[ $* = demo ] || "$(BIN)/python" -m pip install --quiet --no-deps facenet-pytorch==2.6.0
	touch $@
