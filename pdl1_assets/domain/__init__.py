"""Shared data types and configuration sections."""
