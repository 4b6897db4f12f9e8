"""Detect non-specific stain, and apply the result to regions and scores."""
