"""A slide's masks, pixels and tile features, for analysis in other tools."""
