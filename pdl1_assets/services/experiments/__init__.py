"""The stages of an experiment. Each loads the stored plan, and computes what is not cached."""
