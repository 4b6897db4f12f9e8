"""The combined positive score."""

from pdl1_assets.domain.cell_classes import IMMUNE, TUMOR
from pdl1_assets.domain.cell_review import CellRatio
from pdl1_assets.measures._cell_ratio import define_cell_measure

# The radius of a 20x field, which is about 1 mm wide.
_FIELD_RADIUS_UM = 500

MEASURE = define_cell_measure(
    name="cps",
    label="CPS",
    step_name="combined_positive_score",
    definition="CPS: stained tumour cells and nearby stained immune cells per 100 tumour cells, at most 100.",
    ratio=CellRatio(stained_classes=(TUMOR, IMMUNE), max_distance_um=_FIELD_RADIUS_UM),
    limitation="CPS is not a percentage. Only a reader can leave out granulocytes and plasma cells.",
    reading_prompt="Stained tumour cells, lymphocytes and macrophages per 100 tumour cells (CPS)",
    unit="",
)
