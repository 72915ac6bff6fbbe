.PHONY: grpcurl

test-tools: grpcurl

grpcurl:
	@scripts/install-grpcurl .tools/grpcurl
