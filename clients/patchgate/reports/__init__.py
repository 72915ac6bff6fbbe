"""A result as text for a model, a pull request or a CI server."""
