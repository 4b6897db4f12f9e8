"""Agreement reports and cohort checks."""
