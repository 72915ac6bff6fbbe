.PHONY: registry real-projects

test-tools: registry

registry:
	@scripts/install-registry .tools/registry

real-projects: engine ## Compare with plain pytest on twenty projects from PyPI; ARGS names some
	@PYTHONPATH=tests $(VENV)/bin/python tests/environment/real_projects.py $(ARGS)
