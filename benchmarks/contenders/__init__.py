"""The ways to learn whether a patch passes.

Each offers a `Judge`: a function that takes a patch, times its own work, and says whether the patch passed.
"""
