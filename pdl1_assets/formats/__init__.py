"""Readers and writers of import and export file formats."""
