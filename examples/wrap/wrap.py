"""Fills each paragraph of standard input to 30 columns."""

import sys
import textwrap

paragraphs = [" ".join(each.split()) for each in sys.stdin.read().split("\n\n") if each.strip()]
print("\n\n".join(textwrap.fill(each, 30) for each in paragraphs))
