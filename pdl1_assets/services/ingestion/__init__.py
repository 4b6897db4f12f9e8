"""Watch the inbox, and raise alerts."""
