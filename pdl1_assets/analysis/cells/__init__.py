"""Nuclei, membrane stain and TPS*."""
