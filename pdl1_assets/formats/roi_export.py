"""A slide's ROI as GeoJSON for QuPath, or as a table of its tiles."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shapely

from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry, keep_polygons, vectorize_mask
from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.regions import EXPORTED_CLASSES, AnnotatedRegion, RegionConfig, Role
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.tissue import TILE_UM
from pdl1_assets.formats.arrow_tables import write_table

COLORS = {"drawn_tumor": (200, 0, 0), "all_tissue": (0, 120, 80)}


def write_roi(
    path: Path, roi: Roi, metadata: SlideMetadata, regions: Sequence[AnnotatedRegion], config: RegionConfig
) -> None:
    if path.suffix.lower() == ".geojson":
        _write_geojson(path, roi, metadata, regions, config)
    else:
        _write_tiles(path, roi, metadata)


def compute_tiles_outline(tiles: BoolArray, metadata: SlideMetadata) -> shapely.Geometry:
    """Return the outline in full-resolution pixels."""
    return convert_to_pixels(vectorize_mask(tiles, TILE_UM), metadata)


def get_roi_outline(roi: Roi, metadata: SlideMetadata) -> shapely.Geometry:
    """Return the outline in full-resolution pixels."""
    outline_um = RoiGeometry.from_roi(roi).outline
    return (
        compute_tiles_outline(roi.mask, metadata)
        if outline_um is None
        else convert_to_pixels(outline_um, metadata)
    )


def convert_to_pixels(outline_um: shapely.Geometry, metadata: SlideMetadata) -> shapely.Geometry:
    outline_px = shapely.transform(outline_um, lambda points: points / metadata.mpp)
    return keep_polygons(outline_px & shapely.box(0, 0, metadata.width_px, metadata.height_px))


def _write_geojson(
    path: Path, roi: Roi, metadata: SlideMetadata, regions: Sequence[AnnotatedRegion], config: RegionConfig
) -> None:
    """Also write the control and include regions, without which an import would give another ROI."""
    features = [
        _build_annotation_feature(r.outline, {"name": config.get_class_name(r.role, r.class_name)})
        for r in regions
        if r.role in ("control", "include")
    ]
    if roi.tiles.any():
        role: Role = "tumor" if roi.region == "drawn_tumor" else "tissue"
        classification = {
            "name": config.get_class_name(role, EXPORTED_CLASSES[roi.region]),
            "color": COLORS[roi.region],
        }
        measurements = {"area_mm2": round(roi.area_mm2, 4)}
        outline = get_roi_outline(roi, metadata)
        features.insert(
            0, _build_annotation_feature(outline, classification, name="ROI", measurements=measurements)
        )
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")


def _build_annotation_feature(
    outline: shapely.Geometry, classification: dict[str, Any], **extra_properties: Any
) -> dict[str, Any]:
    properties = {"objectType": "annotation", "classification": classification, **extra_properties}
    return {"type": "Feature", "geometry": outline.__geo_interface__, "properties": properties}


def _write_tiles(path: Path, roi: Roi, metadata: SlideMetadata) -> None:
    side = TILE_UM / metadata.mpp
    y, x = (index * side for index in np.nonzero(roi.tiles))
    sizes = {
        "width_px": np.minimum(side, metadata.width_px - x),
        "height_px": np.minimum(side, metadata.height_px - y),
    }
    # Clipping by rows first keeps the cost per tile independent of the outline's total length.
    outline = get_roi_outline(roi, metadata)
    strips = {top: outline & shapely.box(0, top, metadata.width_px, top + side) for top in np.unique(y)}
    areas_px = shapely.area(
        shapely.intersection(
            np.array([strips[top] for top in y], object), shapely.box(x, y, x + side, y + side)
        )
    )
    write_table(path, pa.table({"x_px": x, "y_px": y, **sizes, "roi_area_um2": areas_px * metadata.mpp**2}))
