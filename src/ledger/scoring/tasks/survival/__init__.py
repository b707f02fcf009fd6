"""The task in which each sample has a time, and either an event or the end of its follow-up at that time."""
