"""Slide classifiers that learn from one label per slide."""
