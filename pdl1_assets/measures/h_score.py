"""The H-score of tumour cell membranes."""

from pdl1_assets.domain.cell_classes import TUMOR
from pdl1_assets.domain.cell_review import CellRatio
from pdl1_assets.measures._cell_ratio import define_cell_measure

MEASURE = define_cell_measure(
    name="h_score",
    label="H-score",
    step_name="h_score",
    definition="The H-score: the tumour cells' mean membrane intensity, from 0 to 3, times 100.",
    ratio=CellRatio(stained_classes=(TUMOR,), weight="intensity"),
    limitation="The H-score has no clinical cut-off, and depends on the stainer and the scanner.",
    reading_prompt="H-score of tumour cell membranes, from 0 to 300",
    maximum=300,
    unit="",
)
