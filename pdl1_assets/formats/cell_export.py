"""A slide's cells as CSV, Parquet, AnnData, or GeoJSON for QuPath."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.cell_classes import CLASS_NAMES
from pdl1_assets.domain.cells import OUTLINE_RAYS, Cells
from pdl1_assets.domain.palette import CLASS_COLORS, NEGATIVE, NOT_COUNTED, POSITIVE
from pdl1_assets.formats.arrow_tables import write_table

BATCH_SIZE = 20_000
# A zero-length ray would make the outline self-intersect.
MIN_RAY_UM = 0.25
# By (selected, positive).
TPS_STAR_CLASSES = {
    (True, True): {"name": "Counted: Positive", "color": POSITIVE},
    (True, False): {"name": "Counted: Negative", "color": NEGATIVE},
    (False, True): {"name": "Not counted: Positive", "color": NOT_COUNTED},
    (False, False): {"name": "Not counted: Negative", "color": NOT_COUNTED},
}
MEASUREMENTS = (
    *("cell_id", "area_um2", "brown_fraction", "membrane_dab_od", "intensity"),
    *("cytoplasm_dab_od", "nucleus_dab_od", "tumor_probability"),
)


def write_cells(path: Path, table: pa.Table, cells: Cells, mpp: float, *, is_tps_star: bool) -> None:
    """`table` has a row for each of `cells`. With `is_tps_star`, QuPath's classes show what TPS* counts."""
    if path.suffix.lower() == ".h5ad":
        from pdl1_assets.formats.anndata_export import write_anndata

        write_anndata(path, table, mpp)
        return
    if path.suffix.lower() != ".geojson":
        write_table(path, table)
        return
    with path.open("w", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        # In batches, since a million outlines do not fit in memory as text.
        for start in range(0, len(cells), BATCH_SIZE):
            outlines = np.round(
                compute_outlines_um(cells, slice(start, start + BATCH_SIZE)) / mpp, 2
            ).tolist()
            rows = table.slice(start, BATCH_SIZE).to_pylist()
            features = [_build_feature(*cell, is_tps_star) for cell in zip(outlines, rows, strict=True)]
            file.write(("," if start else "") + json.dumps(features, separators=(",", ":"))[1:-1])
        file.write("]}\n")


def compute_outlines_um(cells: Cells, indices: slice | IntArray) -> FloatArray:
    """Return the nucleus vertices, with shape (cells, OUTLINE_RAYS, 2) in x, y order."""
    angles = np.linspace(0, 2 * np.pi, OUTLINE_RAYS, endpoint=False)
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    centres = np.stack([cells.x_um[indices], cells.y_um[indices]], axis=1)
    radii = np.maximum(cells.radii_um[indices], MIN_RAY_UM)
    return np.asarray(centres[:, None] + radii[..., None] * rays)


def _build_feature(outline: list[list[float]], row: dict[str, Any], is_tps_star: bool) -> dict[str, object]:
    classification = TPS_STAR_CLASSES[row["selected"], row["positive"]]
    if row["cell_class"] and not is_tps_star:
        # The prefix tells an import that nobody has chosen this class in QuPath.
        name = f"{'Labelled' if row['labelled'] else 'Predicted'} {row['cell_class']}"
        classification = {
            "name": f"{name}: {'Positive' if row['stained'] else 'Negative'}",
            "color": CLASS_COLORS[CLASS_NAMES.index(row["cell_class"])],
        }
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [[*outline, outline[0]]]},
        "properties": {
            "objectType": "detection",
            "classification": classification,
            "cell_class": row["cell_class"],
            "measurements": {
                name: round(row[name], 2 if name == "area_um2" else 4)
                for name in MEASUREMENTS
                if row[name] is not None
            },
        },
    }
