"""The tumour proportion score."""

from pdl1_assets.domain.cell_classes import TUMOR
from pdl1_assets.domain.cell_review import CellRatio
from pdl1_assets.measures._cell_ratio import define_cell_measure

MEASURE = define_cell_measure(
    name="tps",
    label="TPS",
    step_name="tumor_proportion_score",
    definition="TPS: the percentage of tumour cells with partial or complete membrane stain.",
    ratio=CellRatio(stained_classes=(TUMOR,)),
    limitation="TPS counts detected nuclei, and has not been compared with pathologists on real slides.",
    reading_prompt="Tumour cells with membrane stain (TPS), in percent",
)
