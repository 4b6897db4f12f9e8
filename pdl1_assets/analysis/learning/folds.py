"""Assign cross-validation folds by patient."""

from collections.abc import Sequence

import numpy as np

from pdl1_assets.domain.arrays import IntArray

FOLDS = 5


def assign_patient_folds(patients: Sequence[str], seed: int, folds: int = FOLDS) -> IntArray:
    """Return the (example,) fold indices. The folds' patient counts differ by at most one."""
    names, patient_indices = np.unique(patients, return_inverse=True)
    return (np.random.default_rng(seed).permutation(len(names)) % folds)[patient_indices]
