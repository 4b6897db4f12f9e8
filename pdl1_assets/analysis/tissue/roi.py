"""Build the scored region from the tissue mask and the annotations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from pdl1_assets.analysis.tissue.grid import get_grid_shape
from pdl1_assets.analysis.tissue.mask import compute_area_mm2
from pdl1_assets.analysis.tissue.morphology import dilate_mask
from pdl1_assets.analysis.tissue.pieces import label_pieces
from pdl1_assets.analysis.tissue.roi_geometry import limit_roi, vectorize_mask
from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.errors import PrerequisiteMissingError
from pdl1_assets.domain.regions import AnnotatedRegion, AnnotatedTiles, ControlTissueConfig, Role
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.slides import SlideMetadata, get_resampled_shape
from pdl1_assets.domain.tissue import TILE_STORE_MPP, TILE_UM

# An outline that only touches a tile's edge does not intersect the tile.
EDGE_TOLERANCE_UM = 0.5


def rasterize_annotations(regions: Sequence[AnnotatedRegion], metadata: SlideMetadata) -> AnnotatedTiles:
    """Return each role's outline, and its whole tiles for tile-level models.

    Tumour and tissue take the tiles whose centre they hold. The others take every tile that they intersect.
    """
    if not regions:
        return AnnotatedTiles()
    image_shape = get_resampled_shape(metadata.height_px, metadata.width_px, TILE_STORE_MPP / metadata.mpp)
    top, left = np.indices(get_grid_shape(image_shape)) * TILE_UM
    bottom, right = np.minimum(top + TILE_UM, image_shape[0]), np.minimum(left + TILE_UM, image_shape[1])
    masks: dict[str, BoolArray] = {}
    outlines_wkb: dict[str, str] = {}
    for role in {region.role for region in regions}:
        in_pixels = shapely.union_all([region.outline for region in regions if region.role == role])
        outline = shapely.transform(in_pixels, lambda points: points * metadata.mpp)
        outlines_wkb[role] = outline.wkb_hex
        shapely.prepare(outline)
        if role in ("tumor", "tissue"):
            masks[role] = shapely.intersects_xy(outline, (left + right) / 2, (top + bottom) / 2)
        else:
            tiles = shapely.box(
                left + EDGE_TOLERANCE_UM,
                top + EDGE_TOLERANCE_UM,
                right - EDGE_TOLERANCE_UM,
                bottom - EDGE_TOLERANCE_UM,
            )
            masks[role] = shapely.intersects(outline, tiles)
    return AnnotatedTiles(**masks, outlines_wkb=outlines_wkb)


def select_roi(
    tissue: BoolArray,
    annotations: AnnotatedTiles,
    config: ControlTissueConfig,
    image_shape: Sequence[int],
    rejected_tiles: BoolArray | None = None,
) -> Roi:
    """Return the tissue inside any drawn tumour, without exclusions, control tissue and `rejected_tiles`.

    Control tissue is removed by whole tiles, so a tight outline leaves none of its stain in the ROI.
    """
    patient_tiles = tissue & ~_find_control_tiles(tissue, annotations, config)
    accepted_tiles = patient_tiles if rejected_tiles is None else patient_tiles & ~rejected_tiles
    with_artefacts = patient_tiles.copy()
    for limit in (annotations.tumor, annotations.tissue):
        if limit is not None:
            with_artefacts &= limit
    has_control_declaration = (
        config.declared is not None or annotations.tumor is not None or annotations.control is not None
    )
    roi = Roi(
        mask=accepted_tiles,
        with_artefacts=with_artefacts,
        area_mm2=compute_area_mm2(accepted_tiles, image_shape),
        region="all_tissue" if annotations.tumor is None else "drawn_tumor",
        pieces=np.zeros(tissue.shape, np.int32)
        if has_control_declaration
        else label_pieces(tissue, config, image_shape),
    )
    roi = limit_roi(
        roi,
        image_shape,
        included=get_outlines(annotations, "tumor", "tissue"),
        excluded=get_outlines(annotations, "exclude"),
    )
    mask = accepted_tiles & with_artefacts
    return replace(roi, mask=mask if annotations.exclude is None else mask & ~annotations.exclude)


def get_outlines(annotations: AnnotatedTiles, *roles: Role) -> list[shapely.Geometry]:
    """Return one outline in micrometres per drawn role. Version 1 of the asset stored only the tiles."""
    return [
        shapely.from_wkb(annotations.outlines_wkb[role])
        if role in annotations.outlines_wkb
        else vectorize_mask(tiles, TILE_UM)
        for role in roles
        if (tiles := getattr(annotations, role)) is not None
    ]


def _find_control_tiles(
    tissue: BoolArray, annotations: AnnotatedTiles, config: ControlTissueConfig
) -> BoolArray:
    control = np.zeros(tissue.shape, bool)
    remedy = "Mark it as control in the viewer, or import it with `pdl1 annotations import`."
    if annotations.control is not None:
        control = annotations.control
    elif config.declared == "present" and config.area:
        height, width = tissue.shape
        left, top, right, bottom = np.rint(np.multiply(config.area, [width, height] * 2)).astype(int)
        control[top:bottom, left:right] = True
        if (dilate_mask(tissue & control, 1) & tissue & ~control).any():
            raise PrerequisiteMissingError(
                f"Tissue crosses the edge of the area for control tissue. {remedy}"
            )
    if config.declared == "present" and not (control & tissue).any():
        raise PrerequisiteMissingError(
            f"This slide carries control tissue, which has not been located. {remedy}"
        )
    return control
