"""Asks a model for changes and has the gate judge them. It uses the public client alone. Start at rounds.py."""
