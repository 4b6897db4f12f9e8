"""The accuracy report of an experiment."""
