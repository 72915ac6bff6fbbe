"""The ways in: gRPC for checks and blobs, HTTP for metrics."""
