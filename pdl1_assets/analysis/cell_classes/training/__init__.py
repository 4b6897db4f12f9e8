"""Train the bundled cell classifier."""
