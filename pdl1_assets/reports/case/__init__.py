"""The printable case report."""
