# The image's Python is Debian's 3.11, so that is the nearest match for running with no sandbox.
BENCH_PYTHON ?= $(OLDEST_PYTHON)

.PHONY: lock-peers

bench: .cache/bench/peers/.synced .cache/bench/host/.synced

lock: lock-peers

lock-peers: $(UV)
	$(COMPILE) $(ARGS) requirements/peers.in -o requirements/peers.txt

.cache/bench/peers/.synced: requirements/peers.txt
.cache/bench/host/.synced: images/patchgate_images/locks/pytest.txt

.cache/bench/%/.synced: | $(OLDEST_PYTHON)
	$(UV) venv --quiet --clear --no-project --python $(BENCH_PYTHON) $(@D)
	$(SYNC) --compile-bytecode --python $(@D) $^
	@touch $@
