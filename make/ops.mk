.PHONY: viewers

test-tools: viewers

viewers:
	@scripts/install-viewers .tools/prometheus
