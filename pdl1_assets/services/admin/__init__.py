"""Run, check, back up and erase a deployment."""
