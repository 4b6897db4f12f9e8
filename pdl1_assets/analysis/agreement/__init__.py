"""Agreement statistics for readers and the algorithm."""
