"""The verbs that the runner adds to the `patchgate` command, through entry points."""
