"""Shared training code: device selection, the training loop and augmentation."""
