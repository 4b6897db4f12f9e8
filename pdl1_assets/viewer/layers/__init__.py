"""The slide image and its overlays. Layers are tiled, so their cost depends on the viewport size only."""
