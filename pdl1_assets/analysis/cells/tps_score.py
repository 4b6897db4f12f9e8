"""Convert a cell table to TPS* with its category, or to the reason why there is none."""

from pdl1_assets.analysis.cells.counting import CellCalls
from pdl1_assets.analysis.cells.macrophages import compute_macrophage_bounds
from pdl1_assets.analysis.cells.tps import compute_positive_percent, get_counted_band, get_min_cell_count
from pdl1_assets.analysis.cells.tps_interval import compute_tps_interval
from pdl1_assets.analysis.tissue.pieces import count_influential_pieces
from pdl1_assets.analysis.tissue.roi_geometry import get_tile_indices
from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.cells import Cells, TpsConfig
from pdl1_assets.domain.scores import Roi, Score

# A piece with fewer cells is acellular debris, not a specimen.
MIN_CELLS_TO_COMPARE = 20


def compute_tps_star_score(
    cells: Cells, calls: CellCalls, roi: Roi, config: TpsConfig, scale: Scale
) -> Score:
    ranked = calls.ranked
    if not calls.selected.any():
        reason = f"Too few cells: {len(ranked):,} were found, and TPS* needs {get_min_cell_count(config):,}."
        return Score("tps_star", roi.region, reason=reason)
    percent = compute_positive_percent(cells.brown_fraction[calls.selected], config)
    (low, high), note = compute_tps_interval(cells, ranked, config), None
    if config.method == "corrected":
        without_macrophages, of_largest = compute_macrophage_bounds(cells, ranked, config)
        if of_largest > percent and scale.spans_cutoff(percent, of_largest):
            note = "The largest cells, which TPS* excludes, lie in stained regions and may be the tumour."
        elif without_macrophages < percent and scale.spans_cutoff(without_macrophages, percent):
            note = "Stained cells that may be macrophages could decide the category."
        low, high = min(low, without_macrophages), max(high, of_largest)
    tile_indices = get_tile_indices(cells.x_um[ranked], cells.y_um[ranked], roi.mask.shape)

    def compute_percent(tiles: BoolArray) -> float | None:
        """A small biopsy beside a large control has too few cells for `rule.k`, so k is half its cells."""
        inside = ranked[tiles.ravel()[tile_indices]]
        if len(inside) < MIN_CELLS_TO_COMPARE:
            return None
        piece_config = (
            config
            if len(inside) >= get_min_cell_count(config)
            else config.model_copy(update={"k": len(inside) // 2})
        )
        counted = inside[get_counted_band(cells.area_um2[inside], piece_config)]
        return compute_positive_percent(cells.brown_fraction[counted], config)

    category = scale.get_category(percent)
    return Score(
        "tps_star",
        roi.region,
        percent,
        category,
        reason=note and f"{note} A review of the cells adds TPS.",
        deciding_pieces=count_influential_pieces(roi, category, compute_percent, scale),
        ci_low=low,
        ci_high=high,
        borderline=scale.spans_cutoff(low, high),
    )
