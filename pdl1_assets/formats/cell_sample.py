"""A review sample for a reader to fill in. It says nothing of the model's class or the measured stain."""

import json
from collections.abc import Sequence
from pathlib import Path

from pdl1_assets.formats.tables import write_csv

SUFFIXES = (".csv", ".geojson")


def write_cell_sample(path: Path, cells: Sequence[tuple[int, float, float]]) -> None:
    """`cells` are (cell_id, x_px, y_px), in the order in which they are to be answered."""
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix.lower() == ".csv":
            columns = ["cell_id", "x_px", "y_px", "cell_class", "positive"]
            write_csv(file, columns, ([*cell, "", ""] for cell in cells))
            return
        features = [
            {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": [x_px, y_px]},
                "properties": {
                    "objectType": "annotation",
                    "name": f"Review {number:0{len(str(len(cells)))}}",
                    "measurements": {"cell_id": cell_id},
                },
            }
            for number, (cell_id, x_px, y_px) in enumerate(cells, 1)
        ]
        json.dump({"type": "FeatureCollection", "features": features}, file)
