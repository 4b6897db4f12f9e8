"""Ratio measures on classed cells, and the stratified sample that corrects them."""
