"""The read-only web page: recent checks, and a page for each."""
