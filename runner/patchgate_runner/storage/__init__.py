"""What a runner keeps in its data folder."""
