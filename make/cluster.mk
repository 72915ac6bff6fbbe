.PHONY: temporal test-cluster bench-cluster

# tests/cluster, and the API and client tests that `make test` runs on one machine, repeated through Temporal.
CLUSTER_TESTS := tests/cluster tests/api/test_check_service.py tests/api/test_blob_service.py \
	tests/client/test_python_client.py tests/operating/test_verbs.py

test-cluster: image temporal ## Run the tests that need Temporal; ARGS goes to pytest
	$(VENV)/bin/pytest --temporal -n $(WORKERS) --dist worksteal $(CLUSTER_TESTS) $(ARGS)

bench-cluster: ## Measure a cluster's latency, scaling and ceiling
	@$(MAKE) --no-print-directory image temporal >&2
	@PYTHONPATH=tests $(VENV)/bin/python -m benchmarks.cluster $(ARGS)

temporal:
	@scripts/install-temporal .tools/temporal
