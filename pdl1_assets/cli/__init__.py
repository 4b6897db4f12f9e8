"""The `pdl1` commands: parse, call, print."""
