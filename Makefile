# A thin layer over Meson. `make help` lists the targets.
BUILD ?= build
# Files of tests that run at one time. They mostly wait.
JOBS ?= 2
# How long `make fuzz` runs each target.
SECONDS ?= 120
# How long `make test-soak` keeps up its traffic.
MINUTES ?= 20
PREFIX ?= /usr/local
PYTHON = /usr/bin/python3
RUFF = build/tools/bin/ruff
C_FILES = $(shell git ls-files --cached --others --exclude-standard '*.c' '*.h')
export PATH := $(CURDIR)/build/tools/bin:$(PATH)

.PHONY: fuzz install uninstall deb test-install test-threads test-faults test-soak
.PHONY: all run test test-sanitized test-cluster test-kubernetes test-vm test-sim bench lint format docs clean help

all: $(BUILD)/build.ninja ## build build/berth
	@ninja -C $(BUILD) berth

$(BUILD)/build.ninja:
	@command -v meson >/dev/null || { echo 'meson is missing: run scripts/install-deps.sh build' >&2; exit 1; }
	meson setup $(BUILD) $(if $(CI),--werror) $(MESON_FLAGS)

run: ## install what is missing, build, start the service and run a first cell
	@scripts/install-deps.sh build sandbox
	@$(MAKE) --no-print-directory all
	@scripts/first-run.sh $(BUILD)/berth

install: all ## copy the program, its man page, completions and unit to PREFIX, beneath DESTDIR
	@DESTDIR='$(DESTDIR)' packaging/install.sh $(BUILD)/berth '$(PREFIX)'
	@echo 'Installed $(DESTDIR)$(PREFIX)/bin/berth. `berth doctor` says what sandboxes lack.'

uninstall: ## remove those files; state folders stay
	@DESTDIR='$(DESTDIR)' packaging/install.sh --remove '$(PREFIX)'

deb: ## install what is missing, and make the package build/berth.deb
	@scripts/install-deps.sh build package
	@$(MAKE) --no-print-directory all
	@packaging/deb.sh $(BUILD)

test: ## install what is missing and run the tests; ARGS goes to pytest
	@scripts/install-deps.sh build sandbox test
	@$(MAKE) --no-print-directory all
	@meson configure $(BUILD) -Dtests=enabled >/dev/null && ninja -C $(BUILD)
	BERTH_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -n $(JOBS) --dist loadfile $(ARGS)

test-sanitized: ## the same under AddressSanitizer and UndefinedBehaviorSanitizer
	@BERTH_SANITIZED=1 $(MAKE) --no-print-directory test BUILD=build-sanitized \
		MESON_FLAGS='-Db_sanitize=address,undefined -Doptimization=0'

THREAD_TESTS = tests/test_c_programs.py $(patsubst %,tests/e2e/test_%.py, \
	cell_tools delegate e2b_control e2b_mixed e2b_ports e2b_processes egress lifecycle logs mcp pool reaper \
	replicas sessions_mixed sessions_terminal shared_controller shared_pool snapshots_store tls turns upstream)
# Those with one thread, those that move many megabytes, and the second run of each as an ordinary user.
NO_THREAD_TESTS = each_broken_rule or million_steps or \
	megabytes or half_read or pip_installs or listener_that_stops or [user] or [user- or -user]

test-threads: ## the tests in which calls overlap, under ThreadSanitizer; ARGS goes to pytest
	@BERTH_SANITIZED=1 PYTEST_ADDOPTS="-o 'testpaths=$(THREAD_TESTS)' -k 'not ($(NO_THREAD_TESTS))'" \
		$(MAKE) --no-print-directory test BUILD=build-threads MESON_FLAGS='-Db_sanitize=thread -Doptimization=0'

test-cluster: ## replicas under load and faults; ARGS goes to pytest
	@scripts/install-deps.sh build sandbox test
	@$(MAKE) --no-print-directory all
	BERTH_BUILD=$(abspath $(BUILD)) tests/sdk/loopback-only.sh \
		$(PYTHON) -m pytest -o testpaths=tests/cluster --ignore=tests/cluster/kubernetes $(ARGS)

# Not on loopback alone, as the images are built with apt. The cluster has a network of its own.
test-kubernetes: ## the images, and the chart on a Kubernetes of one node; ARGS goes to pytest
	@scripts/install-deps.sh build test kubernetes
	@$(MAKE) --no-print-directory all
	@ninja -C $(BUILD) src/jail/pod-filter
	BERTH_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -o testpaths=tests/cluster/kubernetes $(ARGS)

test-install: ## the package, `make run` and the container, on bare Debian systems; ARGS goes to pytest
	@scripts/install-deps.sh build test package install
	@$(MAKE) --no-print-directory all
	BERTH_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -o testpaths=tests/install $(ARGS)

test-vm: ## isolation, limits and the package on Debian's kernel, in qemu; ARGS goes to pytest
	@scripts/install-deps.sh build package vm
	@$(MAKE) --no-print-directory all
	@packaging/deb.sh $(BUILD) >/dev/null
	$(PYTHON) tests/vm/run.py $(BUILD) $(ARGS)

test-faults: ## fail each call and message of each operation in turn, and go past the largest limits; ARGS goes to pytest
	@scripts/install-deps.sh build sandbox test
	@$(MAKE) --no-print-directory all
	@meson configure $(BUILD) -Dtests=enabled >/dev/null && ninja -C $(BUILD)
	BERTH_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest \
		-o 'testpaths=tests/faults/test_sweep.py tests/faults/test_limits_large.py' $(ARGS)

test-soak: ## MINUTES of mixed traffic beside slow, vanishing and hungry clients
	@scripts/install-deps.sh build sandbox test
	@$(MAKE) --no-print-directory all
	BERTH_BUILD=$(abspath $(BUILD)) BERTH_SOAK_MINUTES=$(MINUTES) \
		$(PYTHON) -m pytest -o testpaths=tests/soak --capture=no $(ARGS)

test-sim: all ## a hundred million steps of the pool's simulation
	@meson configure $(BUILD) -Dtests=enabled >/dev/null && ninja -C $(BUILD)
	$(BUILD)/tests/sim/pool_sim --steps 100000000

fuzz: ## each parser under libFuzzer for SECONDS; ARGS names the targets
	@scripts/install-deps.sh build fuzz
	@CC=clang $(MAKE) --no-print-directory build-fuzz/build.ninja BUILD=build-fuzz MESON_FLAGS='-Dtests=enabled \
		-Db_sanitize=address,undefined -Db_lundef=false -Doptimization=1 -Dc_args=-fsanitize=fuzzer-no-link'
	@ninja -C build-fuzz tests/fuzz/quick tests/fuzz/libfuzzer
	@tests/fuzz/run.sh build-fuzz $(SECONDS) $(ARGS)

bench: ## measure Berth beside its peers; ARGS goes to bench/run.py
	@scripts/install-deps.sh build sandbox bench
	@$(MAKE) --no-print-directory all
	@ninja -C $(BUILD) bench/pool_bench bench/store_bench
	$(PYTHON) bench/run.py $(BUILD) $(ARGS)

lint: ## formatters, linters, type checkers and the folder order
	@scripts/install-deps.sh build test lint
	@$(MAKE) --no-print-directory build-lint/build.ninja BUILD=build-lint MESON_FLAGS=-Dtests=enabled
	@ninja -C build-lint src/wire/revision.h >/dev/null
	$(PYTHON) scripts/check_layers.py
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	$(RUFF) check . && $(RUFF) format --check .
	$(PYTHON) -m mypy
	shellcheck $(shell git ls-files --cached --others --exclude-standard '*.sh') .ci/run packaging/debian/p*
	npm run --silent lint
	@echo clang-tidy; printf '%s\n' $(filter %.c,$(C_FILES)) | \
		xargs -P "$$(nproc)" -n 1 clang-tidy -p build-lint --quiet 2>build-lint/clang-tidy.log

format: ## rewrite the sources in the project's style
	@scripts/install-deps.sh lint
	@clang-format -i $(C_FILES)
	$(RUFF) format .

docs: all ## rewrite the tables of docs/settings.md
	@{ sed '/^## /,$$d' docs/settings.md | sed '$$d'; $(BUILD)/berth settings --markdown; } >$(BUILD)/settings.md
	mv $(BUILD)/settings.md docs/settings.md

clean: ## remove what was built
	rm -rf build build-fuzz build-sanitized build-threads

help: ## show this list
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 18
