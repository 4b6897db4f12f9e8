"""The immune cell score."""

from pdl1_assets.domain.cell_classes import IMMUNE
from pdl1_assets.domain.cell_review import CellRatio
from pdl1_assets.measures._cell_ratio import define_cell_measure

MEASURE = define_cell_measure(
    name="ic",
    label="IC",
    step_name="immune_cell_score",
    definition="IC: the percentage of the tumour area that stained immune cells cover.",
    ratio=CellRatio(stained_classes=(IMMUNE,), weight="area", min_tumor_cell_count=50),
    limitation="IC infers cell areas from nuclei, and the tumour area from the cells unless it is drawn.",
    reading_prompt="Tumour area occupied by stained immune cells (IC), in percent",
)
