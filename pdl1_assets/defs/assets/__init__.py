"""The assets of slides, cohorts and experiments."""
