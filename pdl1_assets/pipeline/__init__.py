"""The step runner: fingerprint, skip or compute, save, commit."""
