"""Runs + policy -> verdict. Pure: nothing here touches a container, a file or a clock."""
