"""The cell review: samples, answers, taught cells and the cell table."""
