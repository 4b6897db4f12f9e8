"""The check suites that a slide must pass before its score is usable. Messages address a technician."""

import math

import numpy as np

from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.assay import CellLimits
from pdl1_assets.domain.controls import Control, ControlLimits, ControlReading
from pdl1_assets.domain.quality import FRACTION
from pdl1_assets.domain.scores import CheckResult, Score, Tier
from pdl1_assets.domain.tissue import Staining, StainingLimits
from pdl1_assets.quality.expectations import Limit, evaluate_limits

WRONG_SCAN_REMEDY = "Submit the brightfield colour scan of the PD-L1 slide."


def check_staining(measured: Staining, limits: StainingLimits) -> list[CheckResult]:
    suite = [
        Limit(
            "brightfield",
            "The fraction on a dark background",
            Tier.BRIGHTFIELD,
            measured.dark_share,
            unit=FRACTION,
            titles=("A brightfield scan", "Not brightfield"),
            high=limits.max_dark_share,
            too_high=f"Not H-DAB: the ground is dark, as in a fluorescence scan. {WRONG_SCAN_REMEDY}",
        ),
        Limit(
            "colour",
            "The amount of colour",
            Tier.COLOUR,
            measured.colorfulness,
            unit="OD",
            titles=("Scanned in colour", "Greyscale"),
            low=limits.min_colorfulness,
            too_low=f"Not H-DAB: the image is greyscale. {WRONG_SCAN_REMEDY}",
        ),
        Limit(
            "glass_color",
            "The tint of the glass",
            Tier.COLOUR,
            measured.glass_tint,
            unit="a.u.",
            titles=("Neutral glass", "Coloured glass"),
            high=limits.max_glass_tint,
            too_high="The glass is strongly coloured (tint {observed:.2f}, limit {limit:g}), as when YCbCr "
            "pixels are read as RGB. Export the scan again as RGB, or correct the scanner's white balance.",
        ),
        Limit(
            "color_space",
            "The fraction of impossible colours",
            Tier.COLOUR,
            measured.impossible_color_fraction,
            unit=FRACTION,
            titles=("Plausible colours", "Impossible colours"),
            high=limits.max_impossible_color_fraction,
            too_high="{observed:.0%} of the stain has a colour that no stain has (limit {limit:.0%}). "
            "The file probably declares the wrong colour space: export the scan again as RGB.",
        ),
        Limit(
            "stain_colour",
            "The fraction of pink stain",
            Tier.STAIN_TYPE,
            measured.eosin_share,
            unit=FRACTION,
            titles=("Stained with DAB, not H&E", "Looks like H&E"),
            high=limits.max_eosin_share,
            too_high="Not H-DAB: {observed:.0%} of the stain is a third, pink stain, as in H&E or with a red "
            "chromogen. " + WRONG_SCAN_REMEDY,
        ),
        Limit(
            "tissue_area",
            "The tissue area",
            Tier.TISSUE,
            measured.tissue_mm2,
            unit="mm2",
            titles=("Enough tissue", "Too little tissue"),
            low=limits.min_tissue_mm2,
            too_low="Too little tissue: {observed:.3g} mm2, and a score needs {limit:g}. "
            "Check that the scan covers the section, and its pixel size.",
        ),
        Limit(
            "chromogen",
            "The fraction of chromogen that is not DAB",
            Tier.QUALITY,
            measured.other_chromogen_fraction,
            unit=FRACTION,
            titles=("The chromogen is DAB", "Another chromogen"),
            high=limits.max_other_chromogen_fraction,
            too_high="Not DAB: {observed:.0%} of the chromogen is not brown (limit {limit:.0%}). "
            "Only DAB can be scored: stain with DAB, or have the slide read by eye.",
        ),
        Limit(
            "nuclear_stain",
            "The fraction of DAB in nuclei",
            Tier.QUALITY,
            measured.nuclear_dab_fraction,
            unit=FRACTION,
            titles=("The stain is not nuclear", "Nuclear stain"),
            high=limits.max_nuclear_dab_fraction,
            too_high="The stain is nuclear: {observed:.0%} of the DAB fills nuclei (limit {limit:.0%}), "
            "which PD-L1 does not. Check that this is the PD-L1 slide, and not a marker such as Ki-67.",
        ),
        Limit(
            "background_dab",
            "Background DAB",
            Tier.QUALITY,
            measured.background_dab,
            unit="OD",
            titles=("No brown background", "Brown background"),
            high=limits.max_background_dab,
            too_high="Brown background lies over the tissue (optical density {observed:.2f}, "
            "limit {limit:g}). Check the blocking and washing steps, and stain again.",
        ),
        Limit(
            "stain_reversal",
            "The reversal of brown and blue",
            Tier.QUALITY,
            measured.stain_reversal,
            unit="a.u.",
            titles=("The nuclei are blue", "Brown nuclei"),
            high=limits.max_stain_reversal,
            too_high="The nuclei are brown instead of blue (reversal {observed:.2f}, limit {limit:g}). "
            "If red and blue are swapped, export the scan again as RGB. Otherwise check the antibody, "
            "the background and the counterstain.",
        ),
        Limit(
            "counterstain",
            "The counterstain",
            Tier.QUALITY,
            measured.counterstain,
            unit="OD",
            titles=("Counterstain strong enough", "Weak counterstain"),
            low=limits.min_counterstain,
            too_low="The counterstain is too weak (optical density {observed:.3f}, at least {limit:g}). "
            "Check the haematoxylin, and stain again.",
        ),
        Limit(
            "focus",
            "The fraction that is out of focus",
            Tier.QUALITY,
            measured.blurred_share,
            unit=FRACTION,
            titles=("In focus", "Blurred"),
            high=limits.max_blurred_share,
            too_high="{observed:.0%} of the tissue is blurred (limit {limit:.0%}). "
            "Clean the slide and scan it again, or check the pixel size.",
        ),
        Limit(
            "artefact_share",
            "The fraction under pen or debris",
            Tier.QUALITY,
            measured.artefact_share,
            unit=FRACTION,
            titles=("Little pen or debris", "Pen or debris"),
            high=limits.max_artefact_share,
            too_high="Pen or debris covers {observed:.0%} of the section (limit {limit:.0%}). "
            "Clean the slide and scan it again.",
        ),
    ]
    return evaluate_limits("staining", suite)


def check_cells(
    area_um2: FloatArray, roi_mm2: float, min_cell_count: int, limits: CellLimits, score: Score
) -> list[CheckResult]:
    count = Limit(
        "cell_count",
        "The number of cells",
        Tier.CELL_COUNT,
        len(area_um2),
        unit="cells",
        titles=("Enough cells", "Too few cells"),
        low=min_cell_count,
        too_low="Too few cells: {observed:,} were found, and TPS* needs {limit:,}. "
        "Scan more tissue, or have the slide read by eye.",
    )
    return evaluate_limits("cell_counts", [count, *list_cell_limits(area_um2, roi_mm2, limits, score)])


def list_cell_limits(area_um2: FloatArray, roi_mm2: float, limits: CellLimits, score: Score) -> list[Limit]:
    """Return the limits that apply to every score from a cell table."""
    return [
        Limit(
            "cell_density",
            "The cell density",
            Tier.CELLS,
            len(area_um2) / roi_mm2 if roi_mm2 else math.nan,
            unit="per mm2",
            titles=("Plausible cell density", "Odd cell density"),
            low=limits.min_cells_per_mm2,
            too_low="Only {observed:,.0f} cells per mm2 were found (at least {limit:,.0f}). "
            "Check the counterstain, the focus and the pixel size.",
            high=limits.max_cells_per_mm2,
            too_high="{observed:,.0f} cells per mm2 are more than tissue holds (limit {limit:,.0f}). "
            "Check the pixel size.",
        ),
        Limit(
            "nuclear_size",
            "The median nuclear area",
            Tier.CELLS,
            float(np.median(area_um2)) if len(area_um2) else math.nan,
            unit="um2",
            titles=("Plausible nuclear size", "Odd nuclear size"),
            low=limits.min_median_nucleus_um2,
            too_low="The nuclei are too small (median {observed:.0f} um2, at least {limit:g}). "
            "Check the pixel size.",
            high=limits.max_median_nucleus_um2,
            too_high="The nuclei are too large (median {observed:.0f} um2, limit {limit:g}). "
            "Check the pixel size.",
        ),
        _build_distant_fragment_limit(score),
    ]


def check_region(score: Score, roi_mm2: float, limits: StainingLimits) -> list[CheckResult]:
    area = Limit(
        "region_area",
        "The scored area",
        Tier.CELL_COUNT,
        roi_mm2,
        unit="mm2",
        titles=("Enough tissue is scored", "Region too small"),
        low=limits.min_tissue_mm2,
        too_low="Only {observed:.2g} mm2 of tissue is left to score, and a score needs {limit:g}. "
        "Check that the regions were drawn on this slide, at full resolution.",
    )
    return evaluate_limits("scored_region", [area, _build_distant_fragment_limit(score)])


def check_control(measured: ControlReading, control: Control, limits: ControlLimits) -> list[CheckResult]:
    restain_remedy = "Find the fault in the staining run, and stain the batch again."
    if control.role == "negative":
        negative_limit = Limit(
            "control_is_clear",
            "The negative control's stain",
            Tier.CONTROL,
            measured.stained_percent,
            unit="%",
            titles=("The control is clear", "Control stained"),
            high=limits.max_negative_percent,
            too_high="The negative control is stained: DAB covers {observed:.2g}% of it (limit {limit:g}%). "
            + restain_remedy,
        )
        return evaluate_limits("control_stain", [negative_limit])
    suite = [
        Limit(
            "control_is_stained",
            "The positive control's stain",
            Tier.QUALITY,
            measured.strength,
            unit="OD",
            titles=("The control is stained", "Control unstained"),
            low=limits.min_strength,
            too_low="The positive control has hardly any stain (optical density {observed:.2f}). "
            + restain_remedy,
        )
    ]
    if control.baseline is not None:
        suite.append(
            Limit(
                "control_strength",
                "The positive control's strength",
                Tier.CONTROL,
                measured.strength / control.baseline,
                unit=FRACTION,
                titles=("The control is strong enough", "Weak control"),
                low=limits.min_share_of_baseline,
                too_low="The positive control is weak: {observed:.0%} of its baseline (limit {limit:.0%}). "
                + restain_remedy,
            )
        )
    return evaluate_limits("control_stain", suite)


def _build_distant_fragment_limit(score: Score) -> Limit:
    return Limit(
        "control_tissue",
        "The number of influential distant pieces",
        Tier.CONTROL,
        score.deciding_pieces,
        unit="pieces",
        titles=("No distant piece decides the category", "May be control tissue"),
        high=0,
        too_high="A distant piece of tissue decides the category, and may be control tissue. Draw it "
        "with the class Control, or put `absent` in the manifest's control tissue column if there is none.",
    )
