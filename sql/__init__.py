"""The schema: migrations and views."""
