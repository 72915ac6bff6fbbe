"""Runs the same jobs again and again, to notice when a model gets worse. Start at tick.py."""
