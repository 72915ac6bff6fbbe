"""What goes into every image: the locked base, the locked pytest, and the guest package."""
