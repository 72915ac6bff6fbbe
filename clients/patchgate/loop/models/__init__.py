"""Whatever turns a prompt into a reply: an endpoint, a command, or several of them in order."""
