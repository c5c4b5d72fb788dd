# Debian's own build if it is there, which is optimised, as one from pyenv or a source tree often is not.
PYTHON ?= $(or $(wildcard /usr/bin/python3.11),python3)
BIN := .venv/bin
PACKAGES := python3-venv iproute2 nftables dnsmasq-base conntrack haproxy busybox iputils-ping util-linux
VM_PACKAGES := qemu-system-x86 cpio kmod
TEST_PACKAGES := wireguard-go wireguard-tools iptables ufw isc-dhcp-client systemd chromium chromium-driver iperf3 postgresql prometheus $(VM_PACKAGES) \
	podman crun containerd libvirt-daemon libvirt-clients
PEER_PACKAGES := gcc python3-dev mariadb-server rabbitmq-server dnsmasq-utils iptables iputils-arping keepalived
# Tests spend half of their time waiting, so two share each core.
PARALLEL ?= --numprocesses=4

.PHONY: help setup demo test conformance octavia opentofu openstack versions vm deployment soak check lint bench bench-scale bench-peer reference pins

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-13s %s\n", $$1, $$2 }' Makefile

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

test: setup ## Run every test that has no target of its own
	@scripts/need-packages $(TEST_PACKAGES)
	$(BIN)/pytest $(PARALLEL) --dist=worksteal

conformance: PARALLEL = --numprocesses=2
conformance: setup .venv-tempest/installed ## Run Tempest's network tests, unmodified, against the lab and a real Keystone
	$(BIN)/pytest $(PARALLEL) --dist=loadfile -rP --show-capture=stdout tests/conformance/run_*.py

octavia: setup .venv-tempest/installed ## Run the API tests of Octavia's Tempest plugin, unmodified, against the lab
	$(BIN)/pytest $(PARALLEL) -rP --show-capture=stdout tests/octavia/run_tempest.py

.venv-tempest/installed: tests/conformance/requirements.txt
	test -x .venv-tempest/bin/pip || $(PYTHON) -m venv .venv-tempest
	.venv-tempest/bin/pip install --quiet --no-deps --requirement $<
	touch $@

opentofu: .venv-opentofu/installed setup ## Apply examples/three-tier to the lab with OpenTofu, and check it by packets (needs micromamba)
	$(BIN)/pytest tests/opentofu/run_three_tier.py

.venv-opentofu/installed: tests/opentofu/conda-packages.txt
	@command -v micromamba >/dev/null || { \
		echo "Install micromamba and put it on PATH. It fetches OpenTofu and its OpenStack provider from conda-forge." >&2; \
		exit 1; }
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(@D)" --override-channels -c conda-forge --file $<
	touch $@

check: lint ## Lint, types and the fast tests
	$(BIN)/pytest $(PARALLEL) --dist=worksteal -m "not slow"

lint: setup ## Formatting, lint, strict types and import rules
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

openstack: setup .venv-openstack/installed ## Run the real Nova, Keystone, Placement and Horizon on the lab (as root)
	@scripts/need-packages mariadb-server rabbitmq-server chromium chromium-driver
	$(BIN)/pytest -rP --show-capture=stdout tests/openstack/run_*.py

.venv-openstack/installed: tests/openstack/requirements.txt
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-deps --requirement $<
	touch $@

versions: ## Test the lowest and the newest dependencies that pyproject.toml allows (needs uv)
	PYTHON=$(PYTHON) PYTEST_ADDOPTS="$(PARALLEL)" scripts/test-versions

vm: PARALLEL = --numprocesses=2
vm: setup ## Run the packet tests of WireGuard, GRE, VLANs, security groups and real hosts on Debian's kernel, in VMs
	@scripts/need-packages $(VM_PACKAGES) iptables ufw wireguard-tools
	$(BIN)/pytest $(PARALLEL) -rP --dist=worksteal tests/vm/run_*.py

deployment: setup ## Follow docs/first-deployment.md on three Debian VMs, reboot them, and restore a backup (as root)
	@scripts/need-packages qemu-system-x86 mmdebstrap e2fsprogs openssh-client
	$(BIN)/pytest --exitfirst --verbose --durations=0 tests/deployment/run_deployment.py

soak: setup ## Ten minutes of random work and faults in the lab, then an audit
	@scripts/need-packages postgresql
	$(BIN)/pytest tests/soak/run_soak.py --capture=no

bench: setup ## Measure against the targets in docs/performance.md
	@scripts/need-packages containernetworking-plugins keepalived iperf3 wireguard-go wireguard-tools
	$(BIN)/python -m bench

bench-scale: setup ## Hold 500 and then 5,000 simulated hosts under load
	$(BIN)/python -m bench.scale

bench-peer: setup ## Run Neutron and netmuster on the same work (as root)
	@scripts/need-packages $(PEER_PACKAGES)
	@$(MAKE) --no-print-directory .venv-neutron-api/installed .venv-neutron-agents/installed
	$(BIN)/python -m bench.peer

.venv-neutron-%/installed: bench/peer/neutron-%.txt
	test -x $(@D)/bin/pip || $(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-deps --requirement $<
	touch $@

reference: setup ## Rewrite docs/reference.md, and put new public names on record
	$(BIN)/python scripts/reference.py
	$(BIN)/python -m tests.docs.public

pins: ## Rewrite the pinned versions (needs uv)
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 tests/conformance/requirements.in \
		-o tests/conformance/requirements.txt
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 tests/openstack/requirements.in \
		-o tests/openstack/requirements.txt
	uv pip compile --quiet --extra dev --no-header --no-annotate --python-version 3.11 pyproject.toml -o requirements.txt
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 bench/peer/neutron-api.in -o bench/peer/neutron-api.txt
	uv pip compile --quiet --no-header --no-annotate --python-version 3.11 bench/peer/neutron-agents.in \
		--exclude-newer 2025-04-01 --exclude-newer-package neutron=2027-01-01 -o bench/peer/neutron-agents.txt
