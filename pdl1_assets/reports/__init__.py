"""HTML reports, plots and preview images."""
