"""The Patchgate service. Start reading at `evaluate`."""
