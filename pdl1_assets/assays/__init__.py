"""Assay definitions as TOML, and their loader."""
