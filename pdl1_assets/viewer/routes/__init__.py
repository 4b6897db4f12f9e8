"""The viewer's HTTP routes."""
