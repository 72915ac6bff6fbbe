.PHONY: soak small-host server-tools

soak: image ## Send 2,000 mixed checks while the runner is killed five times; ARGS=--help
	@PYTHONPATH=tests $(VENV)/bin/python -m benchmarks.soak $(ARGS)

small-host: image ## Run a burst of checks within one core and 1 GiB; needs root
	@PYTHONPATH=tests $(VENV)/bin/python -m benchmarks.small_host

test-tools: server-tools

server-tools:
	@command -v openssl >/dev/null || { . scripts/host.sh && apt_install openssl; }
