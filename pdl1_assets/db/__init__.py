"""Queries, the migration runner and the embedded Postgres."""
