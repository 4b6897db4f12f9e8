"""Tissue detection, stain separation and the stained-area score."""
