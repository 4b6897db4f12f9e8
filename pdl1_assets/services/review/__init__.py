"""Annotations, holds, overrides, signatures and exports."""
