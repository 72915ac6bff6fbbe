.PHONY: replay

replay: engine ## Judge merged commits against their parents; ARGS=--help
	@$(VENV)/bin/python -m benchmarks.replay $(ARGS)
