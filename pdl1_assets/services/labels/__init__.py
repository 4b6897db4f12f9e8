"""Import and record readers' scores."""
