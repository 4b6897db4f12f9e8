"""Image analysis and statistics on arrays. No module here uses files, the database or Dagster."""
