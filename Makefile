BOXOFFICE := cargo run --quiet --release --locked --
PYTHON := target/test-python
BIOME := npx --yes @biomejs/biome@2.6.12
# Where scripts/install puts a browser, if the system has none to offer.
export PATH := $(CURDIR)/target/browser/bin:$(PATH)

.PHONY: demo up bench test test-citus lint screenshots build

demo: build ## Race every strategy, print who oversold, and write a report
	@$(BOXOFFICE) demo --report target/report.html

up: build ## Keep a cluster running, with the web page
	@$(BOXOFFICE) up

bench: build ## Measure the figures in docs/performance.md
	@$(BOXOFFICE) bench

screenshots: ## Redraw the pictures in docs/images
	@scripts/install demo test
	cargo test --locked --test page -- --ignored screenshots

build:
	@scripts/install demo
	cargo build --release --locked

test: $(PYTHON)/installed ## Run every test, on real servers
	@scripts/install demo test
	cargo test --locked --no-fail-fast

# These are about strategies that Citus does not run, or need what it forbids, such as triggers.
NOT_ON_CITUS := json_is_taken a_lock_held_from_outside a_switch_takes_effect under_a_row_lock \
	plans_made_on_empty_tables a_frozen_instance commits_wait_for_the_disk sigterm_finishes \
	a_full_queue_sheds redlock_sells without_redis waiting_list_need_batch

test-citus: ## Run the service's tests on a Citus cluster. The extension must be installed
	cargo test --locked --test citus -- $(addprefix --skip=,$(NOT_ON_CITUS))

lint: $(PYTHON)/installed
	@scripts/install demo lint
	cargo fmt --check
	cargo check --locked
	cargo clippy --locked --all-targets --test citus -- --deny warnings
	shellcheck scripts/* .ci/run
	$(BIOME) ci
	$(PYTHON)/bin/pip install --quiet --disable-pip-version-check ruff==0.14.8 mypy==2.5.0
	$(PYTHON)/bin/ruff check --no-cache examples tests
	$(PYTHON)/bin/ruff format --no-cache --check examples tests
	$(PYTHON)/bin/mypy --strict --cache-dir target/mypy examples

# The lock tests share locks with redis-py and kazoo, and the grader's tests run the homework.
$(PYTHON)/installed: tests/locks/requirements.txt examples/homework/requirements.txt
	@scripts/install test
	@echo "Installing $^ into $(PYTHON)"
	@python3 -m venv $(PYTHON)
	@$(PYTHON)/bin/pip install --quiet --disable-pip-version-check $(addprefix --requirement=,$^)
	@touch $@
