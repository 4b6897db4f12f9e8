"""Convert an IC estimate to a score with its category, or to the reason why there is none."""

import math
from dataclasses import replace

import numpy as np

from pdl1_assets.analysis.tissue.pieces import count_influential_pieces
from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.scores import INDETERMINATE, Roi, Score
from pdl1_assets.domain.tissue import IcEstimate

NO_TISSUE = "There is no tissue to score. Check the scan and any drawn regions."


def compute_ic_score(
    estimate: IcEstimate, roi: Roi, scale: Scale, interval: tuple[float, float] | None = None
) -> Score:
    """Return the score in percent.

    Without a tumour annotation, a negative slide is indeterminate if its hotspot is positive.
    """
    if math.isnan(estimate.percent):
        return Score("ic_estimate", roi.region, reason=NO_TISSUE)
    category, reason, cutoff = scale.get_category(estimate.percent), None, scale.cutoffs[0]

    def compute_percent(tiles: BoolArray) -> float | None:
        tissue = estimate.tissue_um2[tiles]
        return (
            100 * float(np.average(estimate.stained_fraction[tiles], weights=tissue))
            if tissue.any()
            else None
        )

    influential_count = count_influential_pieces(roi, category, compute_percent, scale)
    if roi.region == "all_tissue" and estimate.percent < cutoff <= estimate.hotspot_percent:
        category = INDETERMINATE
        reason = (
            f"All the tissue together is under {cutoff:g}%, but its densest part reaches "
            f"{estimate.hotspot_percent:.1f}%. Draw the tumour, and import it with `pdl1 annotations import`."
        )
    score = Score("ic_estimate", roi.region, estimate.percent, category, reason, influential_count)
    if interval is None:
        return score
    low, high = interval
    return replace(score, ci_low=low, ci_high=high, borderline=scale.spans_cutoff(low, high))


def withhold_tumor_stain_category(score: Score, tumor_fraction: float, scale: Scale) -> Score:
    """Return `score`, as indeterminate if it has another category without `tumor_fraction` of its value."""
    if score.value is None or not scale.spans_cutoff(score.value * (1 - tumor_fraction), score.value):
        return score
    reason = (
        "Stain on the membranes of tumour cells, which IC does not count, could decide the category. "
        "A review of the cells adds IC."
    )
    return replace(score, category=INDETERMINATE, reason=reason)
