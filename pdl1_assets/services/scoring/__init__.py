"""Register slides and manifests, and score them."""
