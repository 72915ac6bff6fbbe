FUZZ_SECONDS ?= 600
FUZZ_VENV := .venv-fuzz

.PHONY: fuzz bench-patches

fuzz: $(FUZZ_VENV)/.synced ## Fuzz the patch readers for FUZZ_SECONDS
	@mkdir -p .cache
	PYTHONPATH=tests:clients:runner:images nice $(FUZZ_VENV)/bin/python tests/patching/fuzz.py .cache/fuzz \
		-max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=.cache/fuzz-

bench-patches: setup ## Time large patches, and ten times their size
	@PYTHONPATH=tests $(VENV)/bin/python -m benchmarks.patches $(ARGS)

# A separate environment, because atheris has wheels for few platforms and none for Python 3.15.
$(FUZZ_VENV)/.synced: requirements/dev.txt requirements/fuzz.txt | .tools/python3.14/bin/python
	$(UV) venv --quiet --clear --no-project --python $| $(@D)
	$(SYNC) --python $(@D) $^
	@touch $@
