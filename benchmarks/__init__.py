"""Timings and accuracy figures, each beside its baseline. Run them with `make bench`."""
