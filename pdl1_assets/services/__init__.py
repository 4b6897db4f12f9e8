"""One package for each use of the product. The commands, the viewer and the Dagster definitions call them."""
