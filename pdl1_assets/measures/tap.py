"""The tumour area positivity."""

from pdl1_assets.domain.cell_classes import IMMUNE, TUMOR
from pdl1_assets.domain.cell_review import CellRatio
from pdl1_assets.measures._cell_ratio import define_cell_measure

MEASURE = define_cell_measure(
    name="tap",
    label="TAP",
    step_name="tumor_area_positivity",
    definition="TAP: the percentage of the tumour area that stained tumour and immune cells cover.",
    ratio=CellRatio(stained_classes=(TUMOR, IMMUNE), weight="area"),
    limitation="TAP infers cell areas from nuclei, and the tumour area from the cells unless it is drawn.",
    reading_prompt="Tumour area covered by stained tumour and immune cells (TAP), in percent",
)
