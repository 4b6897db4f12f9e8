"""The agreement report: one self-contained, printable HTML file."""
