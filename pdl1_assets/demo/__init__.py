"""The synthetic cohort, which the tests use too."""
