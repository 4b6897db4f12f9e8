"""Intraclass correlations for a single rater (Shrout and Fleiss, 1979), with their F-based intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtri

from pdl1_assets.analysis.agreement.ratings import UPPER_TAIL, create_estimate, require_complete_slides
from pdl1_assets.domain.agreement import Estimate
from pdl1_assets.domain.arrays import FloatArray


@dataclass(frozen=True)
class _MeanSquares:
    """A two-way analysis of variance of n slides by k raters. Array fields hold one analysis per element."""

    n: int
    k: int
    slides: FloatArray
    raters: FloatArray
    error: FloatArray

    @property
    def absolute_agreement(self) -> FloatArray:
        total = self.slides + (self.k - 1) * self.error + self.k * (self.raters - self.error) / self.n
        return (self.slides - self.error) / total


@require_complete_slides
@np.errstate(divide="ignore", invalid="ignore")
def compute_icc_2_1(ratings: FloatArray) -> Estimate:
    """Two-way random effects, absolute agreement: a rater who always reads higher lowers it."""
    squares = _compute_mean_squares(ratings)
    n, k, icc = squares.n, squares.k, squares.absolute_agreement
    rater_term = k * icc * squares.raters
    error_term = (n * (1 + (k - 1) * icc) - k * icc) * squares.error
    dof = (rater_term + error_term) ** 2 / (rater_term**2 / (k - 1) + error_term**2 / ((n - 1) * (k - 1)))
    f = np.array([1 / fdtri(n - 1, dof, UPPER_TAIL), fdtri(dof, n - 1, UPPER_TAIL)])
    bounds = _MeanSquares(n, k, f * squares.slides, squares.raters, squares.error).absolute_agreement
    return create_estimate(n, float(icc), *bounds)


@require_complete_slides
@np.errstate(divide="ignore", invalid="ignore")
def compute_icc_3_1(ratings: FloatArray) -> Estimate:
    """Two-way mixed effects, consistency: a constant offset between raters does not count."""
    squares = _compute_mean_squares(ratings)
    n, k = squares.n, squares.k
    dof = (n - 1) * (k - 1)
    f = np.array([1, 1 / fdtri(n - 1, dof, UPPER_TAIL), fdtri(dof, n - 1, UPPER_TAIL)])
    return create_estimate(
        n, *(f * squares.slides - squares.error) / (f * squares.slides + (k - 1) * squares.error)
    )


@np.errstate(divide="ignore", invalid="ignore")
def compute_leave_one_out_icc(complete: FloatArray) -> FloatArray:
    """Return the (slide,) jackknife values of ICC(2,1), by subtracting each slide's terms from the sums."""
    n, k = complete.shape
    slide_effects, rater_effects, errors = _compute_effects(complete)
    slide_terms, error_terms = k * slide_effects**2, (errors**2).sum(axis=1)
    return _MeanSquares(
        n - 1,
        k,
        slides=(slide_terms.sum() - slide_terms * n / (n - 1)) / (n - 2),
        raters=(n - 1) * ((rater_effects - errors / (n - 1)) ** 2).sum(axis=1) / (k - 1),
        error=(error_terms.sum() - error_terms * n / (n - 1)) / ((n - 2) * (k - 1)),
    ).absolute_agreement


def _compute_mean_squares(ratings: FloatArray) -> _MeanSquares:
    n, k = ratings.shape
    slide_effects, rater_effects, errors = _compute_effects(ratings)
    return _MeanSquares(
        n,
        k,
        slides=k * (slide_effects**2).sum() / (n - 1),
        raters=n * (rater_effects**2).sum() / (k - 1),
        error=(errors**2).sum() / ((n - 1) * (k - 1)),
    )


def _compute_effects(ratings: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    centred = ratings - ratings.mean()
    slides, raters = centred.mean(axis=1), centred.mean(axis=0)
    return slides, raters, centred - slides[:, None] - raters
