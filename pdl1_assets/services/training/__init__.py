"""Train, calibrate and release models."""
