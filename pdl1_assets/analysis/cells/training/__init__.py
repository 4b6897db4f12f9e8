"""Training data and the training loop of the nucleus detector."""
