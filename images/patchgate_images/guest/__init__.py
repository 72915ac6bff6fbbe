"""Runs inside each container, as `patchgate_guest`: Python 3.9 or later, and the standard library only.

Every import here is paid for once a container, so the modules keep to cheap ones.
"""
