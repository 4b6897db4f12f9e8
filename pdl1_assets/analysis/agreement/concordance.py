"""Lin's concordance coefficient and the Bland-Altman limits of agreement."""

import numpy as np
from scipy.special import stdtrit

from pdl1_assets.analysis.agreement.ratings import UPPER_TAIL, Z_95, create_estimate, require_complete_slides
from pdl1_assets.domain.agreement import Estimate
from pdl1_assets.domain.arrays import FloatArray


@require_complete_slides
@np.errstate(divide="ignore", invalid="ignore")
def compute_lin_concordance(ratings: FloatArray) -> Estimate:
    """For more than two raters this is the overall concordance of all pairs, and has no interval."""
    n, k = ratings.shape
    covariance, means = np.cov(ratings, rowvar=False, ddof=0), ratings.mean(axis=0)
    ccc = (covariance.sum() - covariance.trace()) / ((k - 1) * covariance.trace() + k * k * means.var())
    if k > 2:
        return create_estimate(n, ccc)
    deviation_product = np.sqrt(covariance[0, 0] * covariance[1, 1])
    r, shift_squared = covariance[0, 1] / deviation_product, (means[0] - means[1]) ** 2 / deviation_product
    variance_of_z = (
        (1 - r**2) * ccc**2 / ((1 - ccc**2) * r**2)
        + 2 * ccc**3 * (1 - ccc) * shift_squared / (r * (1 - ccc**2) ** 2)
        - ccc**4 * shift_squared**2 / (2 * r**2 * (1 - ccc**2) ** 2)
    ) / (n - 2)
    return create_estimate(
        n, ccc, *np.tanh(np.arctanh(ccc) + np.array([-Z_95, Z_95]) * np.sqrt(variance_of_z))
    )


@require_complete_slides
def compute_mean_difference(pairs: FloatArray) -> Estimate:
    """Return the mean of the first minus the second column of (slide, 2) `pairs`, in percentage points."""
    differences = pairs[:, 0] - pairs[:, 1]
    n, mean = len(pairs), differences.mean()
    margin = stdtrit(n - 1, UPPER_TAIL) * differences.std(ddof=1) / np.sqrt(n)
    return create_estimate(n, mean, mean - margin, mean + margin)


@require_complete_slides
def compute_limit_of_agreement(pairs: FloatArray, *, upper: bool) -> Estimate:
    """Between the two limits lie 95% of the differences, if these are normally distributed."""
    differences = pairs[:, 0] - pairs[:, 1]
    return create_estimate(
        len(pairs), differences.mean() + (Z_95 if upper else -Z_95) * differences.std(ddof=1)
    )
