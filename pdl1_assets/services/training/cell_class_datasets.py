"""Read the training sets of the bundled cell classifier. docs/cell-classifier.md lists them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pdl1_assets.analysis.cell_classes.training.fields import LabelledImage
from pdl1_assets.analysis.cell_classes.training.labels import (
    IMMUNE_LABEL,
    NON_TUMOR_LABEL,
    STROMAL_LABEL,
    TUMOR_LABEL,
    UNLABELLED,
    Box,
    draw_box_labels,
    draw_marker_labels,
    draw_point_labels,
)
from pdl1_assets.analysis.cells.training.self_labels import estimate_field_glass
from pdl1_assets.analysis.tissue.stain_model import fit_stain_model
from pdl1_assets.analysis.tissue.stains import separate_stains
from pdl1_assets.formats.nucleus_sets import read_rgb
from pdl1_assets.services.training.detector_datasets import read_dataset_table, resample_to_cell_mpp

_LABEL_BY_NAME = {
    "tumor": TUMOR_LABEL,
    "normal_epithelial": TUMOR_LABEL,
    "immune": IMMUNE_LABEL,
    "stromal": STROMAL_LABEL,
    "other": UNLABELLED,
}
_POINT_SETS = {
    "typed-brca-m2c": (0.5, UNLABELLED),
    "typed-breastpathq": (0.5, NON_TUMOR_LABEL),
    "typed-consep": (0.25, UNLABELLED),
}
"""The pixel size, and the label of the nuclei that have no point."""

_HER2_CORE_MPP = 0.25
_HER2_CORES = {"score2-a.jpg": (0.08, UNLABELLED), "score2-b.jpg": (0.08, NON_TUMOR_LABEL)}
"""The DAB density that marks tumour, and the label of unstained tissue."""
_ATLAS_MARKER_OD = 0.25
_MARKED_ATLAS_FIELDS = ("nasopharynx-panck", "her2_1.", "her2_2.", "her2_3.", "her2_4.", "her2_5.")
# Model-labelled regions of the fields whose tumour is unstained, wholly or in part.
_ATLAS_BOXES: dict[str, dict[int, list[Box]]] = {
    "her2_1.jpg": {UNLABELLED: [(0, 0.2, 0.2, 1)], TUMOR_LABEL: [(0, 0.32, 0.17, 0.57), (0, 0.82, 0.11, 1)]},
    "her2_6.jpg": {
        TUMOR_LABEL: [(0, 0, 0.3, 0.17), (0, 0.25, 0.12, 0.45)],
        NON_TUMOR_LABEL: [(0.55, 0.1, 1, 1), (0.05, 0.6, 0.55, 0.72)],
    },
    "her2_7.jpg": {
        TUMOR_LABEL: [(0.19, 0.2, 0.36, 0.55), (0, 0.6, 0.13, 0.77), (0.78, 0.72, 1, 1)],
        NON_TUMOR_LABEL: [(0.45, 0.57, 0.64, 1), (0.38, 0.08, 0.52, 0.35)],
    },
    "her2_9.jpg": {
        TUMOR_LABEL: [(0.2, 0.55, 0.58, 1), (0.42, 0, 1, 0.1), (0.68, 0.32, 1, 0.55)],
        NON_TUMOR_LABEL: [(0.65, 0.15, 0.95, 0.25)],
    },
    "her2_10.jpg": {
        TUMOR_LABEL: [(0.3, 0.45, 0.6, 0.72), (0.55, 0.6, 0.88, 1), (0, 0.92, 0.28, 1)],
        NON_TUMOR_LABEL: [(0.68, 0.2, 1, 0.5), (0, 0, 0.45, 0.12)],
    },
}
HELD_OUT_SOURCE = "typed-brca-m2c/test"


def read_labelled_images(data_directory: Path) -> Iterator[LabelledImage]:
    for name, (mpp, unmarked_label) in _POINT_SETS.items():
        yield from _read_point_set(data_directory / name, mpp, unmarked_label)
    atlas = data_directory / "atlas-markers"
    for name, mpp in read_dataset_table(atlas / "images.csv")[["image", "mpp"]].itertuples(index=False):
        if (is_marked := name.startswith(_MARKED_ATLAS_FIELDS)) or name in _ATLAS_BOXES:
            source = f"atlas-markers/{name.partition('_')[0]}"
            min_od = _ATLAS_MARKER_OD if is_marked else np.inf
            image = _read_marked_image(source, atlas / name, mpp, min_od, NON_TUMOR_LABEL * is_marked)
            for label, boxes in _ATLAS_BOXES.get(name, {}).items():
                draw_box_labels(image.label_map, boxes, label)
            yield image
    for name, (min_od, unstained_label) in _HER2_CORES.items():
        path = data_directory / "membrane-her2" / name
        yield _read_marked_image("membrane-her2", path, _HER2_CORE_MPP, min_od, unstained_label)


def _read_point_set(directory: Path, mpp: float, unmarked_label: int) -> Iterator[LabelledImage]:
    for name, rows in read_dataset_table(directory / "points.csv").groupby("image"):
        rgb = resample_to_cell_mpp(read_rgb(directory / str(name)), mpp)
        points_um = rows[["x_px", "y_px"]].to_numpy(float) * mpp
        labels = rows["cell_class"].map(_LABEL_BY_NAME).to_numpy()
        source = HELD_OUT_SOURCE if "split" in rows and "test" in set(rows["split"]) else directory.name
        yield LabelledImage(
            source, rgb, draw_point_labels(points_um, labels, rgb.shape, unmarked_label), True
        )


def _read_marked_image(
    source: str, path: Path, mpp: float, min_od: float, unstained_label: int
) -> LabelledImage:
    rgb = resample_to_cell_mpp(read_rgb(path), mpp)
    dab_od = separate_stains(rgb, fit_stain_model([rgb], estimate_field_glass(rgb)))[1]
    return LabelledImage(source, rgb, draw_marker_labels(dab_od, min_od, unstained_label), False)
