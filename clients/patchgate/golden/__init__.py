"""Adds to the golden cases in a working tree."""
