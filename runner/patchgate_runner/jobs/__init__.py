"""A check from its submission to its end: the record, the queue and the live events."""
