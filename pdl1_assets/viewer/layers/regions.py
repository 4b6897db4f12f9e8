"""Scored, excluded and annotated regions as SVG paths in full-resolution pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from pdl1_assets.analysis.artefacts.scoring import get_excluded_outline
from pdl1_assets.analysis.tissue.roi_geometry import vectorize_mask
from pdl1_assets.domain.artefacts import ARTEFACT_MPP, ArtefactMask
from pdl1_assets.domain.regions import AnnotatedRegion, AnnotatedTiles
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.tissue import Tissue
from pdl1_assets.formats.roi_export import compute_tiles_outline, convert_to_pixels, get_roi_outline
from pdl1_assets.pipeline.stored_slide import StoredSlide
from pdl1_assets.viewer.messages import ROLE_LABELS


def get_mask_paths(stored: StoredSlide) -> dict[str, str]:
    if not stored.has_result("tissue_mask"):
        return {}
    metadata, tissue = stored.load("slide_metadata", SlideMetadata), stored.load("tissue_mask", Tissue)
    outlines = {"artefacts": compute_tiles_outline(tissue.artefact, metadata)}
    if stored.has_result("roi_mask"):
        roi = stored.load("roi_mask", Roi)
        outlines["roi"] = get_roi_outline(roi, metadata)
        outlines["leftOut"] = compute_tiles_outline(tissue.mask, metadata) - outlines["roi"]
        if stored.has_result("artefact_mask"):
            drawn = stored.load("slide_annotations", AnnotatedTiles)
            excluded = get_excluded_outline(stored.load("artefact_mask", ArtefactMask), drawn)
            outlines["nonSpecific"] = convert_to_pixels(excluded, metadata)
            outlines["leftOut"] -= outlines["nonSpecific"]
        if masks := [mask for mask in (roi.doubtful_stain, roi.obscured_stain) if mask is not None]:
            doubtful = vectorize_mask(np.logical_or.reduce(masks), ARTEFACT_MPP)
            outlines["doubtful"] = convert_to_pixels(doubtful, metadata)
    return {name: _format_svg_path(outline) for name, outline in outlines.items() if not outline.is_empty}


def get_annotation_paths(regions: Sequence[AnnotatedRegion]) -> list[dict[str, Any]]:
    return [
        {
            "role": region.role,
            "label": ROLE_LABELS[region.role],
            "path": _format_svg_path(region.outline),
            "labelAt": region.outline.representative_point().coords[0],
            "width": region.outline.area**0.5,
        }
        for region in regions
    ]


def _format_svg_path(outline: shapely.Geometry) -> str:
    rings = shapely.get_rings(shapely.get_parts(outline))
    vertex_counts = shapely.get_num_coordinates(rings)
    # One format call, since a mask may have tens of thousands of vertices. Z replaces a ring's last vertex.
    template = "".join(f"M{' '.join(['%.1f,%.1f'] * (count - 1))}Z" for count in vertex_counts.tolist())
    vertices = np.delete(shapely.get_coordinates(rings), vertex_counts.cumsum() - 1, axis=0)
    return template % tuple(vertices.ravel().tolist())
