"""Pixels and metadata of scanner files."""
