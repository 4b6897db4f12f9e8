"""Classify cells as tumour, immune or stromal, and derive the tumour area."""
