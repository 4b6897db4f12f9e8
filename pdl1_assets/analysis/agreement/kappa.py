"""Chance-corrected agreement. Categories are ordinal integers from 0."""

from itertools import combinations

import numpy as np

from pdl1_assets.analysis.agreement.ratings import Z_95, create_estimate, require_complete_slides
from pdl1_assets.domain.agreement import Estimate
from pdl1_assets.domain.arrays import FloatArray, IntArray


def compute_confusion_table(pairs: FloatArray, category_count: int) -> IntArray:
    """Counts of complete pairs: a row per category of the first rater, a column per that of the second."""
    cells = (pairs[:, 0] * category_count + pairs[:, 1]).astype(np.intp)
    return np.bincount(cells, minlength=category_count**2).reshape(category_count, category_count)


@require_complete_slides
@np.errstate(divide="ignore", invalid="ignore")
def compute_cohen_kappa(categories: FloatArray, category_count: int) -> Estimate:
    """Return the linearly weighted kappa of (slide, rater) `categories`; unweighted for two categories.

    Two raters get the interval of Fleiss, Cohen and Everitt (1969). More get the mean over their pairs.
    """
    n, k = categories.shape
    tables = np.array(
        [compute_confusion_table(categories[:, pair], category_count) for pair in combinations(range(k), 2)]
    )
    proportions = tables / n
    steps = np.arange(category_count)
    weights = 1 - abs(steps[:, None] - steps) / (category_count - 1)
    first, second = proportions.sum(axis=2), proportions.sum(axis=1)
    expected = np.einsum("pi,ij,pj->p", first, weights, second)
    kappas = ((proportions * weights).sum(axis=(1, 2)) - expected) / (1 - expected)
    if k > 2:
        # Two raters who both use one category throughout have no kappa.
        return create_estimate(n, kappas[expected < 1].mean())
    kappa = kappas[0]
    influence = weights - np.add.outer(weights @ second[0], first[0] @ weights) * (1 - kappa)
    variance = ((proportions[0] * influence**2).sum() - (kappa - expected[0] * (1 - kappa)) ** 2) / n
    margin = Z_95 * np.sqrt(variance) / (1 - expected[0])
    return create_estimate(n, kappa, max(kappa - margin, -1), min(kappa + margin, 1))


@require_complete_slides
def compute_fleiss_kappa(categories: FloatArray) -> Estimate:
    n, k = categories.shape
    votes = np.column_stack([(categories == category).sum(axis=1) for category in np.unique(categories)])
    observed = (votes * (votes - 1)).sum() / (n * k * (k - 1))
    expected = ((votes.sum(axis=0) / (n * k)) ** 2).sum()
    return create_estimate(n, (observed - expected) / (1 - expected))
